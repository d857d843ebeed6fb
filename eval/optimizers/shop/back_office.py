"""A shop's back office, with six lookups. Its records are made up. Most questions need two lookups in a row."""

import random

from google.adk.agents import LlmAgent

_draw = random.Random(0).choice
_CITIES = ["Lyon", "Porto", "Ghent", "Turin", "Graz", "Malmo", "Leeds", "Bilbao", "Krakow", "Utrecht", "Cork", "Basel"]


def _table(prefix, size, row):
    return {f"{prefix}{number}": row() for number in random.Random(prefix).sample(range(100, 1000), size)}


WAREHOUSES = _table("W", 8, lambda: {"city": _draw(_CITIES), "docks": _draw(range(21, 49))})
SUPPLIERS = _table(
    "V",
    8,
    lambda: {"country": _draw(["Japan", "Chile", "Kenya", "Norway", "Canada"]), "lead_days": _draw(range(21, 49))},
)
CUSTOMERS = _table("C", 20, lambda: {"tier": _draw(["gold", "silver", "bronze"]), "points": _draw(range(1100, 9900))})
PRODUCTS = _table(
    "P",
    20,
    lambda: {
        "name": _draw(["kettle", "lamp", "backpack", "blender", "tent", "router", "toaster"]),
        "warranty_months": _draw([18, 30, 36, 48, 60]),
        "supplier_id": _draw(list(SUPPLIERS)),
    },
)
SHIPMENTS = _table(
    "S",
    30,
    lambda: {
        "carrier": _draw(["Northline", "Swiftbox", "Redway", "Parcelo"]),
        "arrives": _draw(["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]),
        "warehouse_id": _draw(list(WAREHOUSES)),
    },
)
ORDERS = _table(
    "A",
    30,
    lambda: {
        "total_usd": _draw(range(51, 99)),
        "customer_id": _draw(list(CUSTOMERS)),
        "product_id": _draw(list(PRODUCTS)),
        "shipment_id": _draw(list(SHIPMENTS)),
    },
)


def _find(table, key):
    return table.get(key.strip().upper(), {"error": f"No record has the id {key}."})


def get_order(order_id: str) -> dict:
    """Returns an order."""
    return _find(ORDERS, order_id)


def get_shipment(shipment_id: str) -> dict:
    """Returns a shipment's carrier and arrival day."""
    return _find(SHIPMENTS, shipment_id)


def get_product(product_id: str) -> dict:
    """Returns a product's name and warranty."""
    return _find(PRODUCTS, product_id)


def get_customer(customer_id: str) -> dict:
    """Returns a customer's loyalty tier and points."""
    return _find(CUSTOMERS, customer_id)


def get_supplier(supplier_id: str) -> dict:
    """Returns a supplier's country and lead time."""
    return _find(SUPPLIERS, supplier_id)


def get_warehouse(warehouse_id: str) -> dict:
    """Returns a warehouse's city and number of docks."""
    return _find(WAREHOUSES, warehouse_id)


TOOLS = [get_order, get_shipment, get_product, get_customer, get_supplier, get_warehouse]


def create_agent(prompt):
    return LlmAgent(name="shop", instruction=prompt, tools=TOOLS)
