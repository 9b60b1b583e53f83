"""What learning in the background has found among the escalations, and how its tasks stand."""

from fastapi import Response

from airlock.console.pages.submissions import pages
from airlock.console.pages.visit import ByReviewer
from airlock.operations.learning import list_escalation_groups, list_learning_tasks

router = pages("/t/{tenant}")


@router.get("/learning")
async def learning(visit: ByReviewer, agent: str = "") -> Response:
    agent = agent or next(iter(visit.contracts.agents))
    groups = await list_escalation_groups(visit.api, visit.tenant, agent)
    tasks = await list_learning_tasks(visit.api, visit.tenant, agent)
    return visit.show("learning.html", agent=agent, groups=groups, tasks=tasks)
