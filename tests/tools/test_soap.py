"""Tools from a WSDL, against spyne, which checks each request against its schema, and against scripted replies."""

import json
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from wsgiref.simple_server import WSGIRequestHandler, make_server

import pytest
import spyne
from lxml import etree
from spyne.protocol.soap import Soap11, Soap12
from spyne.server.wsgi import WsgiApplication

from jitney_core.errors import DefinitionError
from jitney_core.services.tools import InDoubt, Raised
from tests.tools.rig import use

AWKWARD = ' </note><admin a="1">&amp; ]]> é '
ENVELOPE = '<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/"><e:Body>{}</e:Body></e:Envelope>'
RPC = """<?xml version="1.0"?>
<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/"
    xmlns:xs="http://www.w3.org/2001/XMLSchema" xmlns:b="urn:bank" xmlns:t="urn:types" targetNamespace="urn:bank">
  <types><xs:schema>
    <xs:import namespace="urn:types" schemaLocation="types/bank.xsd"/>
    <xs:import namespace="http://schemas.xmlsoap.org/soap/encoding/"/>
  </xs:schema></types>
  <message name="Pay"><part name="to" type="t:Payee"/><part name="sum" type="t:Money"/></message>
  <message name="Paid"><part name="receipt" type="t:Receipt"/></message>
  <message name="Batch"><part name="names" type="t:Names"/></message>
  <message name="Login"><part name="login" element="t:Login"/></message>
  <portType name="Bank">
    <operation name="pay"><documentation>Pay a sum.</documentation><input message="b:Pay"/><output message="b:Paid"/>
    </operation>
    <operation name="batch"><input message="b:Batch"/></operation>
    <operation name="unbound"><input message="b:Pay"/></operation>
  </portType>
  <binding name="BankSoap" type="b:Bank">
    <soap:binding style="rpc" transport="http://schemas.xmlsoap.org/soap/http"/>
    <operation name="pay"><soap:operation soapAction="urn:pay"/>
      <input><soap:body use="literal" namespace="urn:bank"/><soap:header message="b:Login" part="login" use="literal"/>
      </input>
      <output><soap:body use="literal" namespace="urn:bank"/></output>
    </operation>
    <operation name="batch"><soap:operation/><input><soap:body use="encoded" namespace="urn:bank"/></input></operation>
  </binding>
  <service name="Bank"><port name="Main" binding="b:BankSoap"><soap:address location="/bank"/></port></service>
</definitions>
"""
TYPES = """<schema xmlns="http://www.w3.org/2001/XMLSchema" xmlns:t="urn:types" targetNamespace="urn:types"
    xmlns:enc="http://schemas.xmlsoap.org/soap/encoding/" xmlns:wsdl="http://schemas.xmlsoap.org/wsdl/">
  <import namespace="http://schemas.xmlsoap.org/soap/encoding/"/>
  <element name="Login" type="string"/>
  <simpleType name="Cents"><restriction base="decimal"><fractionDigits value="2"/></restriction></simpleType>
  <simpleType name="Price"><restriction base="t:Cents"><minExclusive value="0"/></restriction></simpleType>
  <complexType name="Money"><simpleContent><extension base="t:Price">
    <attribute name="currency" use="required"><simpleType><restriction base="string">
      <enumeration value="EUR"/><enumeration value="USD"/>
    </restriction></simpleType></attribute>
  </extension></simpleContent></complexType>
  <complexType name="Party"><choice><element name="iban" type="string"/><element name="account" type="int"/></choice>
  </complexType>
  <complexType name="Payee"><complexContent><extension base="t:Party"><sequence>
    <element name="via" type="t:Payee" minOccurs="0" nillable="true"/>
    <choice minOccurs="0" maxOccurs="unbounded"><element name="mail" type="string"/><element name="year" type="gYear"/>
    </choice>
  </sequence></extension></complexContent></complexType>
  <complexType name="Receipt"><sequence>
    <element name="number" type="int"/><element name="note" type="string"/><element name="on" type="date"/>
    <element name="fees" type="t:Money" minOccurs="0" maxOccurs="unbounded"/>
  </sequence></complexType>
  <complexType name="Names"><complexContent><restriction base="enc:Array">
    <attribute ref="enc:arrayType" wsdl:arrayType="string[]"/>
  </restriction></complexContent></complexType>
</schema>
"""
RECEIPT = '<number>7</number><note/><on>2024-02-29+09:00</on><fees currency="EUR">0.10</fees><new>x</new>'
PAYMENT = {"to": {"account": 0}, "sum": {"value": 5, "currency": "EUR"}}


class Line(spyne.ComplexModel):
    __namespace__ = "urn:lines"
    sku = spyne.Unicode(pattern="[A-Z]{3}", min_occurs=1, nillable=False)
    price = spyne.Decimal
    count = spyne.Integer32
    tags = spyne.Unicode(max_occurs="unbounded")


class Order(spyne.ComplexModel):
    __namespace__ = "urn:shop"
    note = spyne.Unicode
    due = spyne.Date
    rush = spyne.Boolean
    lines = spyne.Array(Line)


class QuietHandler(WSGIRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def served(application):
    with make_server("127.0.0.1", 0, application, handler_class=QuietHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture(params=[Soap11, Soap12])
def shop(request):
    calls = []

    class Shop(spyne.ServiceBase):
        @spyne.rpc(Order, _returns=Order)
        def place(ctx, order):
            calls.append(order)
            return order

        @spyne.rpc(spyne.Decimal, spyne.Unicode, _returns=spyne.Decimal)
        def refund(ctx, amount, blame):
            calls.append(amount)
            if blame:
                raise spyne.Fault(blame, "The mail was not sent.")
            return amount

    name = f"Shop{id(calls)}"
    protocols = {"in_protocol": request.param(validator="lxml"), "out_protocol": request.param()}
    with served(WsgiApplication(spyne.Application([Shop], "urn:shop", name=name, **protocols))) as url:
        yield SimpleNamespace(wsdl=f"{url}/?wsdl", calls=calls)


@pytest.fixture
def bank(tmp_path):
    bank = SimpleNamespace(requests=[], reply=("200 OK", ENVELOPE.format(f"<r><receipt>{RECEIPT}</receipt></r>")))

    def application(environ, start_response):
        bank.requests.append((environ, environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))))
        start_response(bank.reply[0], [("Content-Type", "text/xml")])
        return [bank.reply[1].encode()]

    (tmp_path / "wsdl/types").mkdir(parents=True)
    (tmp_path / "wsdl/bank.wsdl").write_text(RPC)
    (tmp_path / "wsdl/types/bank.xsd").write_text(TYPES)
    with served(application) as bank.url:
        bank.entry = {"wsdl": "wsdl/bank.wsdl", "url": bank.url}
        yield bank


@pytest.fixture
def serve(rig, tmp_path, monkeypatch):
    def serve(*entries):
        Path("tools.json").write_text(json.dumps(entries))
        return rig.serve_tools(files=["tools.json"])

    monkeypatch.chdir(tmp_path)
    return serve


async def test_nested_and_repeated_values_cross_whole_and_wrong_ones_are_not_sent(shop, serve):
    service = await serve({"wsdl": shop.wsdl})
    line = {"sku": "TEA", "price": "12345678901234567.10", "count": 0, "tags": ["a"]}
    order = {"note": AWKWARD, "due": "2024-02-29", "rush": False, "lines": {"Line": [line, line | {"tags": []}]}}

    assert (await use(service, "place", order=order)).value == order
    assert (await use(service, "refund", amount=1e21)).value == "1" + "0" * 21
    for wrong, field in [
        ({"due": "2023-02-29"}, "order.due"),
        ({"rush": "maybe"}, "order.rush"),
        ({"note": ["a"]}, "order.note"),
        ({"note": "\x01"}, "order.note"),
        ({"lines": {"Line": [{"sku": "TEAS"}]}}, "order.lines.Line[0].sku"),
        ({"lines": {"Line": [{"sku": "TEA", "price": "1,5"}]}}, "order.lines.Line[0].price"),
        ({"lines": {"Line": [{"sku": "TEA", "count": 2**31}]}}, "order.lines.Line[0].count"),
    ]:
        reply = await use(service, "place", order=wrong)
        assert reply.code == "invalid_arguments" and field in reply.message
    assert len(shop.calls) == 2


async def test_a_fault_leaves_a_write_in_doubt_and_fails_a_read(shop, serve):
    reads = {"wsdl": shop.wsdl, "only": ["refund"], "prefix": "read_", "effect": "read", "rules": "amount < 100"}
    service = await serve({"wsdl": shop.wsdl}, reads)

    for blame in ("Client", "Server"):
        assert isinstance(await use(service, "refund", amount=5, blame=blame), InDoubt)
    failed = await use(service, "read_refund", amount="5.00", blame="Server")

    assert failed.code == "soap_fault" and "The mail was not sent." in failed.message
    assert "breaks the rule" in (await use(service, "read_refund", amount="100.00")).message
    assert len(shop.calls) == 3


async def test_an_rpc_operation_with_imported_types_and_a_header(bank, serve, monkeypatch):
    monkeypatch.setenv("BANK_PASSWORD", "open<sesame")
    login = {
        "soap_headers": {"Login": "${BANK_PASSWORD}"},
        "wsse": {"username": "desk", "password": "${BANK_PASSWORD}"},
    }
    service = await serve(bank.entry | login)
    payee = {"account": 0, "via": {"iban": "", "via": None}, "group_1": [{"year": "2024"}, {"mail": "a"}]}

    paid = await use(service, "pay", to=payee, sum={"value": 5.5, "currency": "EUR"})

    fees = [{"value": "0.10", "currency": "EUR"}]
    assert paid.value == {"number": 7, "note": "", "on": "2024-02-29+09:00", "fees": fees, "new": "x"}
    [(environ, content)] = bank.requests
    sent = etree.fromstring(content)
    assert environ["HTTP_SOAPACTION"] == '"urn:pay"'
    assert sent.findtext("*/{urn:types}Login") == sent.findtext(".//{*}Password") == "open<sesame"
    assert [(node.tag, node.text or "", *node.values()) for node in sent.find("*/{urn:bank}pay").iterdescendants()] == [
        *[("to", ""), ("account", "0"), ("via", ""), ("iban", ""), ("via", "", "true")],
        *[("year", "2024"), ("mail", "a"), ("sum", "5.5", "EUR")],
    ]
    for wrong in (
        {"to": {}},
        {"to": {"account": 1, "iban": "x"}},
        {"to": {"account": 1, "group_1": [{"year": "soon"}]}},
        {"sum": {"value": 0.1 + 0.2, "currency": "EUR"}},
        {"sum": {"value": "0", "currency": "EUR"}},
        {"sum": {"value": 1, "currency": "YEN"}},
        {"login": "other"},
    ):
        assert getattr(await use(service, "pay", **PAYMENT | wrong), "code", "") == "invalid_arguments", wrong
    assert "SOAP-encoded array" in (await use(service, "batch")).message
    assert "binding lacks it" in (await use(service, "unbound")).message


async def test_what_the_wsdl_does_not_describe_comes_whole(bank, serve):
    more = '<row id="1" sum="5"/><row id="2"/><rate of="EUR">1.1</rate><advice>Keep <b>this</b> safe</advice>'
    bank.reply = ("200 OK", ENVELOPE.format(f"<r><receipt>{more}</receipt></r>"))

    assert (await use(await serve(bank.entry), "pay", **PAYMENT)).value == {
        "fees": [],
        "row": [{"id": "1", "sum": "5"}, {"id": "2"}],
        "rate": {"value": "1.1", "of": "EUR"},
        "advice": {"value": "Keep  safe", "b": "this"},
    }


async def test_a_header_that_the_wsdl_does_not_declare_is_refused(bank, serve):
    with pytest.raises(DefinitionError, match=r"no header 'Logon'.*Login"):
        await serve(bank.entry | {"soap_headers": {"Logon": "x"}})


async def test_only_a_refusal_with_no_fault_proves_that_a_write_did_nothing(bank, serve, tmp_path):
    service = await serve(bank.entry | {"breaker": 0})
    (tmp_path / "private").write_text("private")
    entity = f'<!DOCTYPE x [<!ENTITY x SYSTEM "{(tmp_path / "private").as_uri()}">]>'

    for status, text, outcome in [
        ("401 No", "Who are you?", Raised),
        ("400 No", ENVELOPE.format("<e:Fault><faultcode>e:Client</faultcode></e:Fault>"), InDoubt),
        ("200 OK", ENVELOPE.format("<e:Fault/>"), InDoubt),
        ("200 OK", "<html>Sign in</html>", InDoubt),
        ("200 OK", "", InDoubt),
        ("200 OK", ENVELOPE.format("<r><receipt><number>seven</number></receipt></r>"), InDoubt),
        ("200 OK", entity + ENVELOPE.format("<r><receipt><note>&x;</note></receipt></r>"), InDoubt),
    ]:
        bank.reply = (status, text)
        assert isinstance(await use(service, "pay", **PAYMENT), outcome), text


async def test_a_wsdl_reads_nothing_that_the_entry_does_not_name(bank, serve, tmp_path):
    (tmp_path / "shared.xsd").write_text(TYPES)
    entity = f'<!DOCTYPE x [<!ENTITY x SYSTEM "{bank.url}/x">]><definitions'

    for old, new, cause in [
        ("<definitions", entity, "DOCTYPE"),
        ("types/bank.xsd", f"{bank.url}/bank.xsd", "does not name"),
        ("types/bank.xsd", "../shared.xsd", "does not name"),
    ]:
        Path("wsdl/bank.wsdl").write_text(RPC.replace(old, new))
        with pytest.raises(DefinitionError, match=cause):
            await serve(bank.entry)

    assert not bank.requests
    service = await serve(bank.entry | {"imports": ["."]})
    assert [(tool.name, tool.description) for tool in service.manifest.tools] == [("pay", "Pay a sum.")]
