"""Local transcription of espeak-ng's speech, through the bot: python -m benchmarks.whisper MODEL

It needs espeak-ng, the whisper extra, and a model's name or folder.
"""

import asyncio
import io
import os
import subprocess
import sys
import time

import numpy
import soundfile

from benchmarks.stage import staged, table
from skillwing.testing import says

SPOKEN = [
    ("en-us", "Please remind me to buy milk and bread tomorrow morning."),
    ("it", "Per favore, ricordami di comprare il latte e il pane domani mattina."),
    ("en-us", "What is the weather like in London this weekend?"),
    ("it", "Che tempo fa a Roma questo fine settimana?"),
]


def voice_note(language, text):
    wave = subprocess.check_output(["espeak-ng", "-v", language, "-s", "140", "--stdout", text])
    samples, rate = soundfile.read(io.BytesIO(wave))
    resampled = numpy.interp(
        numpy.arange(0, len(samples), rate / 24_000), range(len(samples)), samples
    )
    soundfile.write(ogg := io.BytesIO(), resampled, 24_000, "OPUS", format="OGG")
    return ogg.getvalue()


async def main(model):
    rows = []
    async with staged() as stage:
        stage.model.reply = lambda request: says("Heard.")
        stage.env = dict(os.environ) | stage.env
        await stage.spawn(SKILLWING_WHISPER=model)
        for language, text in SPOKEN:
            note, began = voice_note(language, text), time.monotonic()
            await stage.owner.sends_voice(note)
            shown = await stage.owner.sees()
            rows.append([text, shown.text, f"{shown.at - began:.1f}"])
            if not shown.buttons:
                await stage.owner.sees("Heard.")
        assert not any(request.media for request in stage.model.requests)
    table(["Spoken", "Shown", "Seconds"], rows)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
