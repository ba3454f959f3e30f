from benchmarks.chaos import play
from benchmarks.stage import staged


async def test_kills_and_faults_lose_nothing():
    async with staged() as stage:
        tally = await play(stage, seed=1, chats=4, messages=36, kills=4)

    faults = ("lost", "answered twice", "in the wrong chat", "out of order", "side effects twice")
    faults += ("keys that reached the model", "keys in the log or transcript")
    assert {fault: tally[fault] for fault in faults} == dict.fromkeys(faults, 0)
    assert tally["messages"] == 36
