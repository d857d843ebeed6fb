"""An example agent: financial headlines, built with Pydantic AI and searched through MCP."""
