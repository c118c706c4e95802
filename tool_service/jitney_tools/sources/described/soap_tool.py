"""A SOAP operation as a tool: its envelope, and what its reply proves.

A fault never proves that nothing was done. Servers make one of any exception, and blame the client for some that
come after they have acted. So a fault leaves a write in doubt, whatever its code and its HTTP status.
"""

from decimal import Decimal
from types import SimpleNamespace
from typing import Any, NamedTuple

import httpx2
import zeep
from lxml import etree
from zeep import xsd
from zeep.exceptions import Fault
from zeep.wsa import WsAddressingPlugin
from zeep.wsdl.bindings.soap import Soap12Binding
from zeep.wsdl.messages.multiref import process_multiref

from jitney_core.errors import DefinitionError, InputError, shorten
from jitney_core.values import Json, Schema, schemas
from jitney_tools.contracts.contract import Contract
from jitney_tools.contracts.tool import Unsure
from jitney_tools.sources.described.target import Target
from jitney_tools.sources.described.xml_text import Facets, is_decimal
from jitney_tools.sources.described.xml_values import XmlSchemas, read_element, write_element, write_fields
from jitney_tools.sources.endpoints import Request
from jitney_tools.sources.http import HttpTool

NOTHING_EXTERNAL = zeep.Settings(forbid_dtd=True, forbid_entities=True, forbid_external=True, xml_huge_tree=False)


class SoapService(NamedTuple):
    """What the operations of one entry share."""

    reader: Any
    facets: Facets
    target: Target
    headers: dict[str, Json]
    token: Any


class SoapEndpoint:
    def __init__(self, service: SoapService, operation: Any, url: str) -> None:
        self.secrets = service.target.secrets
        self._service = service
        self._operation = operation
        self._url = url
        self._namespace = operation.binding.nsmap["soap-env"]
        self._action = operation.soapaction or ""
        if operation.input is None or operation.input.header is None:
            raise DefinitionError("It takes no request.")
        self._headers = dict(operation.input.header.type.elements)
        self._body = operation.input.body
        self._reply = operation.output and operation.output.body
        for message in filter(None, (operation.input, operation.output)):
            if message.body is None and message.abstract and len(message.abstract.parts) > len(self._headers):
                raise DefinitionError("It has MIME attachments, which are not supported.")
        if not (self._action.isascii() and self._action.isprintable()) or '"' in self._action:
            raise DefinitionError("Its soapAction cannot go in a header.")

    def contract(self, name: str, description: str) -> Contract:
        converter = XmlSchemas(self._service.facets, is_result=False)
        input: Schema = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
        if _is_object(self._body):
            input = converter.of_object(self._body.type)
        elif self._body is not None:
            input |= {"properties": {self._body.name: converter.of_part(self._body)}, "required": [self._body.name]}
        for header, part in list(self._headers.items()):
            if (fixed := self._fixed(header, part)) is not None:
                checker = XmlSchemas(self._service.facets, is_result=False)
                if faults := schemas.faults(checker.finish(checker.of_part(part)), fixed, quote=False):
                    raise DefinitionError(f"soap_headers has a wrong {header}. {' '.join(faults)}")
            elif header in input["properties"]:
                raise DefinitionError(f"A header and a field of its body are both called {header!r}.")
            else:
                input["properties"][header] = converter.of_part(part)
        input = converter.finish(input)
        schemas.faults(input, {})  # Which compiles it.

        results = XmlSchemas(self._service.facets, is_result=True)
        output = {} if self._reply is None else results.finish(results.of_part(_only_child(self._reply) or self._reply))
        return Contract(name=name, description=description or self._operation.name, input=input, output=output)

    def request(self, arguments: dict[str, Json]) -> Request:
        service, facets = self._service, self._service.facets
        envelope = etree.Element(self._tag("Envelope"), nsmap={"soap": self._namespace})
        header = etree.SubElement(envelope, self._tag("Header"))
        for name, part in self._headers.items():
            if (fixed := self._fixed(name, part)) is not None:
                try:
                    write_element(header, part, fixed, facets, (name,))
                except InputError:  # Its message would quote a credential.
                    raise InputError(f"The tools file gives {name} a value that its type does not allow.") from None
            elif name in arguments:
                write_element(header, part, arguments[name], facets, (name,))
        body = etree.SubElement(envelope, self._tag("Body"))
        if _is_object(self._body):
            # zeep describes a message of several parts as an element that is the Body itself.
            parent = body if self._body.qname == body.tag else etree.SubElement(body, self._body.qname)
            write_fields(parent, self._body.type, arguments, facets, ())
        elif self._body is not None:
            write_element(body, self._body, arguments[self._body.name], facets, (self._body.name,))
        if self._operation.abstract.wsa_action:
            WsAddressingPlugin().egress(envelope, {}, self._operation, {"address": self._url})  # type: ignore[no-untyped-call]
        if service.token:
            service.token.apply(envelope, {})
        if not len(header):
            envelope.remove(header)

        headers = httpx2.Headers({"Accept": "application/soap+xml, text/xml, multipart/related"})
        if isinstance(self._operation.binding, Soap12Binding):
            action = f'; action="{self._action}"' if self._action else ""
            headers["Content-Type"] = f"application/soap+xml; charset=utf-8{action}"
        else:
            headers.update({"Content-Type": "text/xml; charset=utf-8", "SOAPAction": f'"{self._action}"'})
        headers.update(service.target.headers)
        content = etree.tostring(envelope, xml_declaration=True, encoding="utf-8")
        return Request("POST", service.target.with_query(self._url), headers, content)

    def open_reply(self, response: httpx2.Response, content: bytes) -> Any:
        """The reply's Body, or None if it is no SOAP envelope. Raises `Unsure` for a fault."""
        reply = SimpleNamespace(status_code=200, content=content.lstrip(), headers=response.headers, encoding="utf-8")
        as_it_is = SimpleNamespace(process_reply=lambda envelope: envelope)
        try:
            envelope = self._operation.binding.process_reply(self._service.reader, as_it_is, reply)
            return envelope.find(self._tag("Body"))
        except Fault as fault:
            detail = " ".join(" ".join(fault.detail.itertext()).split()) if etree.iselement(fault.detail) else ""
            text = self.secrets.mask_error(
                f"The service answered with the fault {fault.code}: {fault.message} {detail}"
            )
            raise Unsure(shorten(text.strip(), 500), code="soap_fault", kind="fatal") from None
        except Exception:  # zeep, lxml and the MIME decoder each have errors of their own for what they cannot read.
            return None

    def result(self, body: Any) -> Json:
        """Raises `ValueError` if the Body is not what the WSDL describes."""
        if self._reply is None:
            return None
        if body is None:
            raise ValueError("it is not a SOAP envelope")
        process_multiref(body)  # type: ignore[no-untyped-call]
        node = body if self._reply.qname == body.tag else next(body.iterchildren(etree.Element), None)
        is_rpc = self._operation.style == "rpc"  # Where the name of the reply's element has no meaning.
        if node is None or not (is_rpc or etree.QName(node).localname == self._reply.name):
            raise ValueError(f"it has no {self._reply.name}")
        value = read_element(node, self._reply.type, self._service.reader.wsdl.types)
        if isinstance(value, dict) and (only := _only_child(self._reply)) is not None:
            if only.name not in value and (value or (only.min_occurs and not only.nillable)):
                raise ValueError(f"it has no {only.name}")
            return value.get(only.name)
        return value

    def _fixed(self, name: str, part: Any) -> Json:
        """What the entry gives for a header, by the name of its part or of its element."""
        return self._service.headers.get(name, self._service.headers.get(part.qname.localname))

    def _tag(self, name: str) -> str:
        return f"{{{self._namespace}}}{name}"


class SoapTool(HttpTool):
    endpoint: SoapEndpoint

    def interpret(self, arguments: dict[str, Json]) -> dict[str, Any]:
        """A decimal that is given as text is still a number to a rule such as `amount > 100`."""
        fields = self.contract.parameters
        return {
            name: Decimal(value) if isinstance(value, str) and is_decimal(fields[name]) else value
            for name, value in super().interpret(arguments).items()
        }

    def result(self, response: httpx2.Response, content: bytes) -> Json:
        body = self.endpoint.open_reply(response, content)
        if not response.is_success:
            return super().result(response, content)
        try:
            return self.endpoint.result(body)
        except ValueError as error:
            reason = self.endpoint.secrets.mask_error(f"The reply is not what the WSDL describes: {error}.")
            raise Unsure(shorten(reason, 500), code="bad_result", kind="fatal") from None


def _is_object(element: Any) -> bool:
    return element is not None and isinstance(element.type, xsd.ComplexType)


def _only_child(reply: Any) -> Any:
    """Most replies wrap one element, and that is the result."""
    if not _is_object(reply) or reply.type.attributes or len(reply.type.elements) != 1:
        return None
    [(_, child)] = reply.type.elements
    return child if isinstance(child, xsd.Element) and child.name != "_value_1" else None
