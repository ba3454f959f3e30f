"""skills.sh and ClawHub, as their open-source clients describe them."""

import asyncio
import io
import zipfile

from aiohttp import web

from skillwing.testing.server import LoopbackServer


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


class _Directory(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.requests = []
        self.next_answers = []  # Given, one for each request, in place of the usual answers.
        self.open = asyncio.Event()  # Clear it to keep requests waiting.
        self.open.set()

    async def handle(self, request):
        self.requests.append(request)
        self.notify()
        await self.open.wait()
        if self.next_answers:
            return self.next_answers.pop(0)
        if request.method != "GET":
            raise web.HTTPMethodNotAllowed(request.method, ["GET"])
        return self.answer(request.path, request.query)

    def _matches(self, query, text):
        if not query.get("q"):
            raise web.HTTPBadRequest(text="Missing query")
        return any(word in text.lower() for word in query["q"].lower().split())


class SkillsSh(_Directory):
    def __init__(self):
        super().__init__()
        self._skills = []

    def publish(self, source, name, installs=1):
        entry = {"id": f"{source}/{name}", "skillId": name, "name": name}
        self._skills.append(entry | {"installs": installs, "source": source})

    def answer(self, path, query):
        if path != "/api/search":
            raise web.HTTPNotFound()
        skills = [skill for skill in self._skills if self._matches(query, skill["name"])]
        skills = skills[: int(query.get("limit", 20))]
        return web.json_response({"query": query["q"], "count": len(skills), "skills": skills})


class ClawHub(_Directory):
    def __init__(self):
        super().__init__()
        self._skills = {}

    def publish(self, owner, slug, summary="", *, files=None, github=None):
        """Give the skill's `files`, or its `github` repo, commit and path."""
        self._skills[owner, slug] = (summary, files, github)

    def answer(self, path, query):
        if path == "/api/v1/download":
            return self._download(query)
        if path != "/api/v1/search":
            raise web.HTTPNotFound()
        results = [
            {"slug": slug, "displayName": slug.title(), "summary": summary, "ownerHandle": owner}
            for (owner, slug), (summary, _, _) in self._skills.items()
            if self._matches(query, f"{slug} {summary}")
        ]
        return web.json_response({"results": results[: int(query.get("limit", 10))]})

    def _download(self, query):
        found = [
            skill
            for (owner, slug), skill in self._skills.items()
            if slug == query.get("slug") and owner == query.get("ownerHandle", owner)
        ]
        if len(found) != 1:
            return web.Response(status=409 if found else 404, text="No single skill has that slug")
        _, files, github = found[0]
        if github:
            return web.json_response({"sourceRef": "public-github", **github})
        return web.Response(body=zipped(files), content_type="application/zip")
