"""Starting and following jobs in a pipeline of the tests."""

import msgspec

from airlock.cli.jobs.following import follow
from airlock.operations.jobs import results, steering, viewing
from airlock.operations.jobs.starting import Start, start_job
from airlock.operations.jobs.steering import Limits, Steering
from tests.support import shop
from tests.testbed.waiting import wait_until


class Jobs:
    def __init__(self, pipeline, tenant="acme"):
        self.pipeline, self.tenant = pipeline, tenant

    def start(self, name, events, **options):
        """It is stored. Embedded, nothing is decided until it is followed."""
        rows = [msgspec.Raw(shop.as_bytes(each)) for each in events]
        return self._ask(start_job, Start(name=name, events=rows, **options))

    def run(self, name, events, **options):
        self.start(name, events, **options)
        return self.follow(name)

    def show(self, name):
        job = self._ask(viewing.job, name)
        assert job.pending + sum(job.counts.values()) == job.total
        assert min([job.pending, *job.counts.values(), *job.children.values()]) >= 0
        return job

    def follow(self, name):
        if self.pipeline.app.is_embedded:
            self._ask(follow, name)
        return wait_until(lambda: not (job := self.show(name)).is_moving and job, f"the job {name} to stop")

    def pause(self, name):
        return self._ask(steering.pause_job, name, Steering(by="ann"))

    def cancel(self, name):
        return self._ask(steering.cancel_job, name, Steering(by="ann"))

    def resume(self, name, **limits):
        self._ask(steering.resume_job, name, Limits(by="ann", **limits))
        return self.follow(name)

    def retry(self, name):
        return self._ask(steering.retry_job, name, Steering(by="ann"))

    def results(self, name):
        async def collect(api):
            return [row async for page in results.result_pages(api, self.tenant, name) for row in page.rows]

        return self.pipeline.ask(collect)

    def outcomes(self, name):
        return [row.record and (row.record.reason or row.record.status) for row in self.results(name)]

    def _ask(self, operation, *arguments):
        return self.pipeline.ask(operation, self.tenant, *arguments)
