"""Ordered rules: small refunds go through, larger ones need you, and the rest is refused."""

from skillwing import BlockingAgent, ToolCall, allow, ask, deny


def refund(order: int, euros: float) -> str:
    """Refund an order."""
    print(f"Refunded €{euros:g} on order {order}.")
    return "Refunded."


def approve(call: ToolCall) -> bool:
    return input(f"Allow {call.name} {dict(call.arguments)}? [y/N] ").lower() == "y"


rules = [
    allow("refund", when=lambda arguments: 0 < arguments["euros"] <= 20),
    ask("refund", when=lambda arguments: 0 < arguments["euros"] <= 200),
    deny("*", reason="That needs a manager."),
]

with BlockingAgent(tools=[refund], policies=rules, approve=approve) as agent:
    print(agent.ask("Refund €5 on order 1, €80 on order 2 and €900 on order 3."))
