"""The operations of a WSDL 1.1 document as tools. zeep reads it, and gets every document from `Documents`."""

import warnings
from collections import Counter
from functools import partial
from typing import Any, NoReturn
from urllib.parse import urljoin

import httpx2
import zeep
from lxml import etree
from zeep import ns
from zeep.exceptions import DTDForbidden, EntitiesForbidden
from zeep.loader import parse_xml
from zeep.wsdl.bindings.soap import SoapBinding
from zeep.wsse.username import UsernameToken

from jitney_core.errors import DefinitionError, nearest
from jitney_core.plans.parsing import check_keys
from jitney_core.values import Json
from jitney_tools.sources.described.documents import Documents
from jitney_tools.sources.described.entry import Operation
from jitney_tools.sources.described.soap_tool import NOTHING_EXTERNAL, SoapEndpoint, SoapService, SoapTool
from jitney_tools.sources.described.target import Target
from jitney_tools.sources.described.xml_text import XSD, Facets
from jitney_tools.sources.endpoints import as_mapping

_ENCODING = "http://schemas.xmlsoap.org/soap/encoding/"
_XML = "http://www.w3.org/XML/1998/namespace"
_ENCODED_TYPES = ("string", "boolean", "int", "long", "short", "integer", "float", "double", "decimal", "dateTime")
_STANDARD_SCHEMAS = {
    _XML: "".join(f'<attribute name="{name}" type="string"/>' for name in ("lang", "space", "base", "id")),
    _ENCODING: '<attribute name="arrayType" type="string"/><complexType name="Array"/>'
    + "".join(f'<simpleType name="{name}"><restriction base="{name}"/></simpleType>' for name in _ENCODED_TYPES),
}
"""As much as a tool needs of the schemas that zeep would otherwise fetch from the web."""


class Wsdl:
    def __init__(
        self, entry: dict[str, Json], documents: Documents, target: Target, client: httpx2.AsyncClient
    ) -> None:
        self._port = entry.get("port")
        self._source = documents.root
        self._target = target
        self._client = client
        self._loader = _Loader(documents)
        try:
            with warnings.catch_warnings(action="ignore"):  # An operation that zeep drops is named below.
                reader = zeep.Client(documents.root, transport=self._loader)  # type: ignore[no-untyped-call]
        except (zeep.exceptions.Error, etree.LxmlError, AssertionError, NotImplementedError) as error:
            raise DefinitionError(f"It is not a valid WSDL: {error}") from None
        reader.settings = NOTHING_EXTERNAL
        self._wsdl = reader.wsdl
        headers = self._expanded(as_mapping(entry.get("soap_headers") or {}), "")
        self._service = SoapService(reader, self._loader.facets, target, headers, self._token(entry.get("wsse")))

    def operations(self) -> list[Operation]:
        """An operation that several ports offer, as for SOAP 1.1 and 1.2, is called at the first."""
        ports = self._ports()
        if self._target.url and len(ports) > 1 and len({address for _, _, address in ports}) > 1:
            names = ", ".join(name for name, _, _ in ports)
            raise DefinitionError(f"One 'url' cannot serve its ports {names}. Give an entry for each, with 'port'.")
        self._check_headers([binding for _, binding, _ in ports])
        operations = [
            Operation(name, f"{port} {name}", partial(self._tool, binding, address, name))
            for port, binding, address in ports
            for name in binding.port_type.operations
        ]
        served = {operation.id for operation in operations}
        for port_type, name in [] if self._port else self._loader.declared:
            if name not in served:
                served.add(name)
                operations.append(Operation(name, f"{port_type} {name}", _refuse_without_port))
        return operations

    def _check_headers(self, bindings: list[Any]) -> None:
        """A misspelt header would not be sent, and the real one would become an argument."""
        requests = [operation.input for binding in bindings for operation in binding.all().values() if operation.input]
        parts = [pair for request in requests if request.header for pair in request.header.type.elements]
        known = {name for part, element in parts for name in (part, element.qname.localname)}
        if unknown := min(self._service.headers.keys() - known, default=None):
            raise DefinitionError(f"It declares no header {unknown!r}. {nearest(unknown, known)}")

    def _ports(self) -> list[tuple[str, Any, str]]:
        """The name, binding and address of one port for each port type. With no service, a binding stands for one."""
        ports = [
            (port.name, port.binding, (port.binding_options or {}).get("address") or "")
            for service in self._wsdl.services.values()
            for port in service.ports.values()
        ] or [(binding.name.localname, binding, "") for binding in self._wsdl.bindings.values()]
        ports = [port for port in ports if isinstance(port[1], SoapBinding)]
        names = [name for name, _, _ in ports]
        if self._port and self._port not in names:
            raise DefinitionError(f"It has no SOAP port {self._port!r}. {nearest(str(self._port), names)}")
        first: dict[str, tuple[str, Any, str]] = {}
        for port in ports:
            if self._port in (None, port[0]):
                first.setdefault(port[1].port_name.text, port)
        return list(first.values())

    def _tool(self, binding: Any, address: str, operation: str, name: str) -> SoapTool:
        key = (binding.port_type.name.localname, operation)
        if self._loader.declared[key] > 1:
            raise DefinitionError("Several operations have its name, and overloading is not supported.")
        if operation not in binding.all():
            raise DefinitionError("The binding lacks it, or one of its messages is not defined.")
        url = self._target.address(address and urljoin(self._source, address), self._source)
        endpoint = SoapEndpoint(self._service, binding.get(operation), url)
        return SoapTool(endpoint.contract(name, self._loader.notes.get(key, "")), endpoint, self._client)

    def _token(self, data: Json) -> Any:
        if data is None:
            return None
        check_keys(data, ("username", "password"), "wsse")
        if len(data) != 2:
            raise DefinitionError("wsse needs a username and a password.")
        return UsernameToken(**{key: str(text) for key, text in self._expanded(data, "").items()})  # type: ignore[no-untyped-call]

    def _expanded(self, value: Json, place: str) -> Json:
        if isinstance(value, dict):
            return {name: self._expanded(item, f"{place} {name}") for name, item in value.items()}
        if isinstance(value, list):
            return [self._expanded(item, place) for item in value]
        return self._target.secrets.expand(value, place) if isinstance(value, str) else value


class _Loader:
    """Stands in for zeep's transport, which would read any file or URL. It also notes what zeep would forget."""

    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self.facets = Facets()
        self.declared: Counter[tuple[str, str]] = Counter()
        """How often each port type lists each operation."""
        self.notes: dict[tuple[str, str], str] = {}
        self._prepared = {
            namespace: f'<schema xmlns="{XSD}" targetNamespace="{namespace}">{content}</schema>'.encode()
            for namespace, content in _STANDARD_SCHEMAS.items()
        }

    def load(self, url: str) -> bytes:
        if url not in self._prepared:
            self._prepared[url] = self._prepare(url)
        return self._prepared[url]

    def _prepare(self, url: str) -> bytes:
        try:
            root = parse_xml(self._documents.load(url).lstrip(), None, settings=NOTHING_EXTERNAL)  # type: ignore[arg-type]
        except (DTDForbidden, EntitiesForbidden):
            raise DefinitionError(f"{url} has a DOCTYPE, which is not read, since it can name other files.") from None
        if root.tag not in (f"{{{ns.WSDL}}}definitions", f"{{{XSD}}}schema"):
            raise DefinitionError(f"{url} is neither a WSDL 1.1 document nor an XML Schema.")
        for node in root.iter(f"{{{XSD}}}import"):
            if node.get("namespace") in _STANDARD_SCHEMAS:
                node.set("schemaLocation", node.get("namespace"))
        for node in root.findall(f"{{{ns.WSDL}}}portType/{{{ns.WSDL}}}operation"):
            key = (node.getparent().get("name"), node.get("name"))
            self.declared[key] += 1
            self.notes[key] = " ".join(node.findtext(f"{{{ns.WSDL}}}documentation", "").split())
        # zeep calls every element of a choice optional, and so forgets whether the choice may be left out.
        for node in root.findall(f".//{{{XSD}}}choice/{{{XSD}}}element[@minOccurs='0']"):
            node.getparent().set("minOccurs", "0")
        self.facets.label(root)
        return bytes(etree.tostring(root))


def _refuse_without_port(name: str) -> NoReturn:
    raise DefinitionError("No port offers it as SOAP over HTTP.")
