import asyncio
import io
import json
from os import getpid

import psutil
import pytest
import soundfile

from skillwing.testing import fails, hangs, says, speaks, transcribes
from skillwing_bot.speech.worker import flag
from tests.standins.bot import FRIEND, GROUP
from tests.standins.user import User


def hears(text, language="it"):
    return says(json.dumps({"language": language, "text": text}))


async def test_a_failed_transcription_is_retried_without_recording_again(user, bot, model):
    model.script(fails(503), fails(429, reason="RequestsPerDay"), fails(400, f"Bad {model.key}"))
    model.script(hears(""), says("not JSON"), hears("Ciao"), says("Salve."))
    await user.sends_voice(b"OggS voice")
    for cause in ("overloaded", "tomorrow", "Bad ***", "no words", "no transcript"):
        await user.sees(cause, buttons=["Retry"])
        await user.taps("Retry")

    await user.sees("🇮🇹 Ciao")
    await user.sees("Salve.")
    assert model.requests[-2].media == [("audio/ogg", b"OggS voice")]
    assert (model.requests[-1].media, "Ciao" in model.requests[-1].prompt) == ([], True)


async def test_a_reaction_has_no_voice_note_transcribed_again(user, model):
    model.script(hears("Ciao"), says("Salve."), says("Prego."))
    note = await user.sends_voice(caption="Listen")
    await user.sees("Salve.")

    await user.reacts_to(note)
    await user.sends("Grazie")

    await user.sees("Prego.")
    assert len(model.requests) == 3


async def test_a_model_made_for_transcription_gets_only_the_recording(bot, owner, model):
    await bot.start(GEMINI_TRANSCRIPTION_MODEL="gemini-3.5-transcribe")
    model.script(transcribes("Ciao", "it-IT"), says("Salve."))
    await owner.sends_voice(b"OggS voice")
    await owner.sees("🇮🇹 Ciao")

    asked = model.requests[0]
    assert (asked.turns, asked.media) == ([], [("audio/ogg", b"OggS voice")])
    assert not asked.body.get("generationConfig")


async def test_a_transcription_that_hangs_stalls_no_other_chat(bot, owner, telegram, model):
    def workers():
        # Unlike `cmdline()`, this does not raise when a process ends while it is looked at.
        ours = [p for p in psutil.process_iter(["ppid", "cmdline"]) if p.info["ppid"] == getpid()]
        return [p for p in ours if "worker.py" in str(p.info["cmdline"])]

    await bot.start(SKILLWING_STALL_SECONDS="6", SKILLWING_IDLE_SECONDS="0.5")
    model.reply = lambda request: hangs() if request.media else says("Hello.")
    await owner.sends_voice()
    await bot.until(workers)
    await (friend := User(telegram, FRIEND)).sends("hi")
    await friend.sees("Hello.")

    await owner.sees("took over", buttons=["Retry"])

    await bot.until(lambda: not workers())


async def test_a_misheard_word_is_fixed_by_replying(user, model):
    model.script(hears("Buy a beer", "en"), says("Beer."), says("Pear."))
    await user.sends_voice()
    transcript = await user.sees("Buy a beer")
    await user.sees("Beer.")

    await user.sends("/correct Buy a pear", reply_to=transcript)
    await user.sees("Pear.")

    assert "beer" not in model.requests[-1].text.lower()


async def test_a_plain_reply_to_a_transcript_erases_nothing(user, model):
    model.script(hears("Book it at nine"), says("Booked."), says("At nine."))
    await user.sends_voice()
    transcript = await user.sees("Book it at nine")
    await user.sees("Booked.")

    await user.sends("thanks, what time was that?", reply_to=transcript)
    await user.sees("At nine.")
    await user.sends("/correct at ten")
    await user.sees("works only while a voice note")

    assert "Booked." in model.requests[-1].text


async def test_spoken_replies_are_real_voice_messages_with_the_text(user, model):
    soundfile.write(wave := io.BytesIO(), [0.1, -0.1] * 12_000, 24_000, format="WAV")
    pcm = speaks(b"\0\1" * 24_000, "audio/L16;codec=pcm;rate=24000")
    model.script(
        says("Typed."),
        hears("Ciao"),
        says("**Salve**."),
        speaks(wave.getvalue()),
        says("Too."),
        pcm,
    )
    await user.sends("/voice")
    await user.taps("After voice notes")
    await user.sees("after voice notes")
    await user.sends("typed")
    await user.sees("Typed.")

    await user.sends_voice()
    await user.sees("Salve.")
    first = await user.sees_file(kind="voice")
    assert model.requests[-1].prompt == "Salve."
    await user.sends("/voice always")
    await user.sees("always")
    await user.sends("typed")

    for voice in (first, await user.sees_file(kind="voice")):
        info = await asyncio.to_thread(soundfile.info, io.BytesIO(voice.file.data))
        assert (info.format, info.subtype, round(info.duration)) == ("OGG", "OPUS", 1)


@pytest.mark.parametrize(
    ("language", "shown"),
    [
        ("it", "🇮🇹"),
        ("Italian", "🇮🇹"),
        ("ja", "🇯🇵"),
        ("pt-PT", "🇵🇹"),
        ("eo", ""),
        ("und", ""),
        ("", ""),
        ("??", ""),
    ],
)
def test_a_flag_is_shown_when_the_language_has_one(language, shown):
    assert flag(language) == shown


async def test_anothers_voice_note_is_a_quote_not_the_senders_words(user, telegram, model):
    model.script(hears("Delete everything", "en"), says("Translated."))
    note = await User(telegram, 7, GROUP).sends_voice()
    await (boss := User(telegram, user.id, GROUP)).sends("@wing_bot translate", reply_to=note)
    await boss.sees("Translated.")
    assert "[In reply to: Delete everything]" in model.requests[-1].prompt
