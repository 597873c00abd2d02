"""The router that combines all HTML views."""

from fastapi import APIRouter

from simindex.server.views import cases, compare, find, groups, login, search, sites, status

router = APIRouter(include_in_schema=False)
for module in find, compare, cases, sites, groups, search, status, login:
    router.include_router(module.router)
