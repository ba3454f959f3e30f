import pytest

from skillwing import Capability, Refused, Subagent, Tool, ToolCall, ToolEnded, allow, ask, deny
from skillwing.policies import enforce
from skillwing.testing import calls, says
from tests.sdk.support import CALCULATOR, new_agent_fixture, seen  # noqa: F401


@pytest.fixture
def pay():
    def pay(amount: int) -> str:
        pay.made.append(amount)
        return "paid"

    pay.made = []
    return pay


async def test_the_first_matching_rule_decides_and_the_model_reads_why(new_agent, model, pay):
    rules = [
        allow("pay", when=lambda arguments: arguments["amount"] < 10),
        ask("pay", when=lambda arguments: arguments["amount"] < 100),
        deny("*", reason="Over the budget."),
    ]
    model.script(*(calls("pay", amount=n) for n in (5, 20, 30, 500)), says("Some are paid."))
    agent = new_agent(tools=[pay], policies=rules, approve=lambda c: c.arguments["amount"] == 20)

    await agent.ask("Pay")

    assert pay.made == [5, 20]
    assert [e.outcome for e in seen(agent, ToolEnded)] == ["ok", "ok", "refused", "refused"]
    *_, declined, denied = model.requests[-1].results
    assert ("did not approve" in declined, "Over the budget." in denied) == (True, True)


async def test_a_rule_or_an_approver_that_raises_denies(caplog):
    async def broken(_):
        raise RuntimeError("bug")

    for rule in (allow("*", when=broken), ask("*")):
        with pytest.raises(Refused, match="denied"):
            await enforce([rule, allow("*")], ToolCall("1", "pay", {}), broken)
    assert "bug" in caplog.text


async def test_asking_with_nobody_to_approve_denies(new_agent, model, pay):
    model.script(calls("pay", amount=1), says("No."))
    await new_agent(tools=[pay], policies=[ask("pay")]).ask("Pay")
    assert pay.made == []
    assert "needs approval" in model.requests[-1].results[0]


async def test_a_rule_sees_the_arguments_that_the_tool_would_get(new_agent, model, pay):
    model.script(calls("pay", amount="500"), calls("pay", amount=5), says("No."))
    rules = [deny("pay", when=lambda arguments: arguments["amount"] == 500)]
    await new_agent(tools=[pay], policies=rules).ask("Pay")
    assert pay.made == [5]


async def test_a_rule_sees_the_file_that_would_be_opened(new_agent, model, tmp_path):
    (tmp_path / "keep.txt").write_text("precious")
    (tmp_path / "link").symlink_to("keep.txt")
    model.script(calls("view_file", AbsolutePath=str(tmp_path / "link")), says("No."))
    rules = [deny("view_file", when=lambda a: a["AbsolutePath"].endswith("keep.txt"))]

    await new_agent(capabilities=["view_file"], workspace=tmp_path, policies=rules).ask("Look")

    assert "not allowed" in model.requests[-1].results[0]


async def test_rules_cover_built_in_deferred_mcp_and_subagent_calls(
    new_agent, model, pay, tmp_path
):
    target = tmp_path / "new.txt"
    model.script(
        calls("write_to_file", TargetFile=str(target), CodeContent="x", Overwrite=False),
        calls("use_tool", name="pay", arguments={"amount": 1}),
        calls("mcp_calc_add", a=1, b=2),
        calls("read_resource", ServerName="calc", Uri="calc://pi"),
        calls("invoke_subagent", name="clerk", task="Pay it"),
        calls("pay", amount=2),
        says("I may not."),
        says("Nothing was allowed."),
    )
    agent = new_agent(
        tools=[Tool(pay, deferred=True)],
        capabilities=[Capability.WRITE_FILE, CALCULATOR, Subagent("clerk", "Pays.", tools=[pay])],
        workspace=tmp_path,
        policies=[allow("invoke_subagent"), deny("*", reason="Read only.")],
    )

    await agent.ask("Do it all")

    refused = [e.call for e in seen(agent, ToolEnded) if e.outcome == "refused"]
    names = ["write_to_file", "pay", "calc/add", "calc/read_resource", "pay"]
    assert [call.name for call in refused] == names
    assert refused[2].arguments == {"a": 1, "b": 2}
    assert refused[-1].subagent
    assert (target.exists(), pay.made) == (False, [])
    assert all("Read only." in result for result in model.requests[-1].results[:4])


async def test_stopping_while_a_person_decides_runs_nothing(new_agent, model, pay):
    async def approve(call):
        return await agent.stop()

    model.script(calls("pay", amount=1))
    agent = new_agent(tools=[pay], policies=[ask("pay")], approve=approve)

    assert (await agent.ask("Pay")).reason == "stopped"
    assert pay.made == []
