"""State that tools share across turns, and a conversation resumed by its id."""

from skillwing import BlockingAgent, ToolContext


def add_to_cart(item: str, context: ToolContext[list[str]]) -> list[str]:
    """Put an item in the cart, and get all that is in it."""
    context.state.append(item)
    return context.state


cart: list[str] = []
with BlockingAgent(tools=[add_to_cart], state=cart) as agent:
    print(agent.ask("I am making pesto. Add basil."))
    print(agent.ask("And pine nuts."))

with BlockingAgent(conversation=agent.conversation) as later:
    print(later.ask("What am I making?"))
print("Cart:", ", ".join(cart))
