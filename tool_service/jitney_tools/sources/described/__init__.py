"""Tools from a description: each operation of an OpenAPI document or of a WSDL."""
