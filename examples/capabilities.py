"""Built-in file tools and a sandboxed shell, confined to one folder."""

from pathlib import Path
from tempfile import TemporaryDirectory

from skillwing import BlockingAgent, Capability, ToolStarted

wanted = [Capability.VIEW_FILE, Capability.WRITE_FILE, Capability.SHELL]

with TemporaryDirectory() as folder, BlockingAgent(capabilities=wanted, workspace=folder) as agent:
    Path(folder, "fruit.txt").write_text("pear\napple\nfig\n")
    agent.on(ToolStarted, lambda event: print("🔧", event.call.name))
    print(agent.ask("Sort the lines of fruit.txt into sorted.txt."))
    for file in sorted(Path(folder).glob("*.txt")):
        print(file.name, file.read_text().split())
