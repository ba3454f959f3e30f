"""Skills from a folder, from git and inline: python skill_sources.py [GIT_SOURCE]"""

import sys
from pathlib import Path

from skillwing import BlockingAgent

with BlockingAgent(skills=[Path(__file__).with_name("skills")]) as agent:
    agent.add_skill(sys.argv[1] if len(sys.argv) > 1 else "anthropics/skills")
    agent.add_inline_skill("haiku", "Writes a haiku.", "Use three lines of 5, 7 and 5 syllables.")
    print("Skills:", ", ".join(sorted(skill.name for skill in agent.skills)))

    print(agent.ask("Write a haiku about autumn."))
    print("Loaded:", ", ".join(skill.name for skill in agent.skills.loaded.values()))
