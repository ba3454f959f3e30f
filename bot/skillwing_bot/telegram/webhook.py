"""Receiving updates at an address of our own. Telegram sends again what we do not confirm."""

import asyncio
import hashlib
import hmac
import logging
import time

from aiohttp import web
from telegram import Bot, WebhookInfo
from telegram.error import BadRequest, InvalidToken, TelegramError

from skillwing_bot.health import Heartbeat
from skillwing_bot.settings import Settings, SettingsError
from skillwing_bot.store import StoreError
from skillwing_bot.telegram import client
from skillwing_bot.telegram.gate import WANTED, Gate

log = logging.getLogger(__name__)
CHECK_SECONDS = 30
RETRY_SECONDS = 2
STALE_SECONDS = 180  # Telegram tries a failed update again within two minutes.


async def listen(bot: Bot, gate: Gate, heartbeat: Heartbeat, settings: Settings) -> None:
    """Runs until cancelled, or until the token or the address is rejected."""
    # Derived, so that updates sent across a restart still carry the right one.
    secret = hmac.new(bot.token.encode(), b"webhook", hashlib.sha256).hexdigest()

    async def receive(request: web.Request) -> web.Response:
        given = request.headers.get("X-Telegram-Bot-Api-Secret-Token", "")
        if not hmac.compare_digest(given.encode(errors="replace"), secret.encode()):
            return web.Response(status=403)
        try:
            update = dict(await request.json())
        except ValueError, TypeError:
            return web.Response(status=400, text="That is not an update.")
        try:
            await gate.take([update])
        except StoreError as error:
            log.error("A message is left with Telegram for now. %s", error)
            return web.Response(status=503)
        return web.Response()

    app = web.Application()
    app.router.add_post("/{path:.*}", receive)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.webhook_host, settings.webhook_port).start()
        except OSError as error:
            raise SettingsError(
                f"The webhook cannot listen: {error.strerror}. "
                "Change SKILLWING_WEBHOOK_HOST or SKILLWING_WEBHOOK_PORT."
            ) from error
        await _keep_registered(bot, heartbeat, settings.webhook_url or "", secret)
    finally:
        await runner.cleanup()


async def _keep_registered(bot: Bot, heartbeat: Heartbeat, url: str, secret: str) -> None:
    registered = False
    while True:
        try:
            if not registered:
                # One connection, because several would deliver a chat's messages out of order.
                await bot.set_webhook(
                    url, max_connections=1, allowed_updates=WANTED, secret_token=secret
                )
            info = await bot.get_webhook_info()
            registered = info.url == url
            if _failing(info):
                log.error("Telegram cannot reach the webhook: %s", info.last_error_message)
            elif registered:
                await heartbeat.beat()
        except InvalidToken:
            raise client.TokenRejected from None
        except TelegramError as error:
            # A name that Telegram cannot resolve just now is a bad request too.
            if isinstance(error, BadRequest) and "failed to resolve" not in error.message.lower():
                raise SettingsError(
                    f"Telegram refused SKILLWING_WEBHOOK_URL: {error}. "
                    "It must be public HTTPS over IPv4, on port 443, 80, 88 or 8443."
                ) from error
            log.warning("Checking the webhook failed: %s", client.cause(bot, error))
        await asyncio.sleep(CHECK_SECONDS if registered else RETRY_SECONDS)


def _failing(info: WebhookInfo) -> bool:
    """The last error stays on record after deliveries have resumed."""
    failed = info.last_error_date.timestamp() if info.last_error_date else 0
    return bool(info.pending_update_count) and time.time() - failed < STALE_SECONDS
