"""A web site on loopback."""

from aiohttp import web

from skillwing.testing import LoopbackServer


class Site(LoopbackServer):
    """`pages` maps a path to HTML, or to a function that makes the response."""

    def __init__(self, pages=None):
        super().__init__()
        self.pages, self.requests = pages or {}, []

    async def handle(self, request):
        self.requests.append(request)
        if (page := self.pages.get(request.path)) is None:
            raise web.HTTPNotFound
        return page() if callable(page) else web.Response(text=page, content_type="text/html")
