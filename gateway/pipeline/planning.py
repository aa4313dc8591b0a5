"""Routes a request, gathers what its plan needs, and plans it.

Nothing here writes to the store, so a preview is the same code. Finding the thread does move the branches of the
`SessionCache`, which is why a preview works on a copy.
"""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from functools import partial

from cachetools import LRUCache
from msgspec.structs import replace

from gateway.core.session_ids import scope_of
from gateway.core.tasks import LONG_TOKENS, computed
from gateway.pipeline.attempt import RELAYED, Attempt, checkpoint_shape, summary_shape
from gateway.pipeline.gathering import RequestSources, failure_notes, with_gathered
from gateway.pipeline.rendering import render, with_settings
from gateway.pipeline.withheld import adaptation_for, left_out, withheld_from, within_bytes
from gateway.retrieval.searcher import Searcher
from gateway.sessions.cache import SessionCache
from gateway.sessions.chains import with_references
from gateway.sessions.conversation import Conversation, Session
from gateway.sessions.profiles import Profile
from gateway.sessions.request import ClientRequest
from gateway.sessions.resolver import Resolver
from gateway.store.database import StoreError
from gateway.store.state import Withheld
from gateway.store.store import Store
from gateway.upstreams.families import cache_marks_of, is_good_with_tools, stale_thinking_in
from gateway.upstreams.limits import Limits
from gateway.upstreams.logins import is_chatgpt
from gateway.upstreams.target import Target, target_for
from gateway.upstreams.tariffs import tariff_of
from policies.cost import CacheState
from policies.dialects.base import RequestOptions
from policies.layers.past_chats import PastChats
from policies.layers.plan_input import OwnTool, PlanInput
from policies.layers.profile import learned
from policies.layers.recall_tool import LEAST_ROOM, definition, obstacle
from policies.planner.budget import Budget, budget_for
from policies.planner.plan import plan
from policies.routing.conditions import Request
from policies.routing.router import Route
from policies.schema.policy import Policy
from policies.schema.summary import Record, SummarySettings
from policies.text.jsontext import digest, dumps
from policies.text.reasons import Explanation, because
from policies.text.tokens import Count
from policies.thread.binding import Binding
from policies.thread.checkpoint import Checkpoint, Summary
from policies.thread.repetition import repeated_question
from policies.thread.steps import last_reply, newest_step


class Planner:
    def __init__(self, store: Store, conversations: Resolver, limits: Limits, searcher: Searcher, count: Count) -> None:
        self._searcher = searcher
        self._store, self._conversations, self._limits, self._count = store, conversations, limits, count
        self._tool_tokens: LRUCache[str, int] = LRUCache(1000)
        self._cache_states: LRUCache[Hashable, CacheState] = LRUCache(1000)

    async def first_attempt(self, request: ClientRequest, *, preview: bool = False) -> Attempt:
        router, session = request.config.router, await self._conversations.open(request)
        guess = _likely_policy(request, session)
        request = await with_references(self._store, request, session)
        request, conversation = await self._conversations.resolve(request, session, guess)
        route = _route(request, conversation)
        policy = router.policies.get(route.policy, guess)
        if (policy.history, policy.idle_timeout) != (guess.history, guess.idle_timeout):
            request, conversation = await self._conversations.resolve(request, conversation.session, policy)
        return await self.attempt(request, conversation, route, request.started, preview=preview)

    async def attempt(
        self,
        request: ClientRequest,
        conversation: Conversation,
        route: Route,
        started: float,
        withheld: Withheld | None = None,
        *,
        preview: bool = False,
    ) -> Attempt:
        """`withheld` is given when an earlier attempt has shown what the provider will not take."""
        policy = Policy() if request.unmanaged else request.config.router.policies[route.policy]
        target = target_for(request.config.settings, policy.request.model or request.model)
        if policy.request.timeout:
            target = replace(target, timeout=policy.request.timeout)
        requests, body = request.dialect.requests, with_settings(request, policy, target)
        options = request.options if body is request.body else requests.options(body)
        limit = await self._limits.of(target, request.identity, request.headers, may_load=not preview)
        tools = await self._tools(requests.prompt_text(body))
        prompt = tools + (conversation.system[-1].total if conversation.system else 0)
        budget = budget_for(policy, limit, options.output_limit, conversation.thread, prompt)

        withheld = withheld or withheld_from(target, request, conversation)
        without = () if request.unmanaged else left_out(withheld)
        stale = "" if request.unmanaged else stale_thinking_in(target, request.dialect, body)
        binding = await self._binding(request, conversation, policy) if stale else None
        adaptation = adaptation_for(target, withheld, limit, options, conversation.lightened)
        if binding and (stale == "strip" or "drop_block" in without):
            adaptation = replace(adaptation, strips_stale=True, stale_before=binding.stale)
        has_recall = _gets_recall_tool(policy, target, options) and "recall_tool" not in without
        tool, in_the_way = await self._recall_tool(request, conversation, policy, options) if has_recall else (None, "")
        notes_by = _summary_by_model(policy, options, has_recall=has_recall)
        cache = self._cache_state(request, conversation, target, marks="cache_marks" not in without)
        inputs = PlanInput(
            policy=policy,
            budget=budget.counted,
            count=self._count,
            thread=conversation.thread,
            system=conversation.system,
            tools=tools,
            checkpoint=await self._checkpoint(request, conversation, policy, budget),
            summary=await self._summary(request, conversation, notes_by),
            struck=frozenset(conversation.session.state.struck),
            dates=conversation.dates(request.at),
            pins=() if request.unmanaged else conversation.session.pins,
            repeated=repeated_question(conversation.thread) is not None,
            user_documents=budget.documents,
            now=request.at,
            cache=cache,
            cached_since=(not cache.has_expired and conversation.session.state.last_prompt.since) or request.at,
            adaptation=adaptation,
            binding=binding,
            block_texts=conversation.session.cached.block_texts,
            quoted=conversation.quoted,
            own_tool=tool,
        )
        searches = self._searcher.searches(request, conversation, policy, preview=preview)
        sources = RequestSources(inputs, searches, lambda: self._profile(request, conversation, policy, inputs.dates))
        inputs = await with_gathered(inputs, sources)
        planned = await computed(lambda: plan(inputs), long=_is_long(conversation, _already_read(conversation)))
        notes = (*searches.notes, *failure_notes(planned.sections))
        if planned.is_cut and not planned.offers_recall and _gets_recall_tool(policy, target, options):
            why = in_the_way or because("recall.no_room" if has_recall else "recall.refused")
            notes += (because("recall.aside", why),)
        if "cache_marks" in without:
            notes += (because("no_cache_marks"),)

        sent = render(request, conversation, target, planned, body, options, limit, marks="cache_marks" not in without)
        if policy.window and len(sent.data) > target.settings.max_request:
            # Half of the limit is freed at once, so that the provider's cache holds for many turns after it.
            less = within_bytes(withheld, planned, target.settings.max_request // 2 - _newest_bytes(conversation))
            if less != withheld:
                return await self.attempt(request, conversation, route, started, less, preview=preview)
        return Attempt(
            request=request,
            conversation=conversation,
            route=route,
            target=target,
            budget=budget,
            plan=planned,
            sent=sent,
            options=options,
            profile=sources.profile_read,
            summary_by_model=notes_by,
            started=started,
            notes=notes,
            withheld=withheld,
        )

    async def _tools(self, written: str) -> int:
        if not written:
            return 0
        if (tokens := self._tool_tokens.get(key := digest(written))) is None:
            tokens = await computed(lambda: self._count(written), long=len(written) > 4 * LONG_TOKENS)
            self._tool_tokens[key] = tokens
        return tokens

    async def _recall_tool(
        self, request: ClientRequest, conversation: Conversation, policy: Policy, options: RequestOptions
    ) -> tuple[OwnTool | None, Explanation]:
        """The tool, or else why it cannot be offered in this request."""
        is_conversation = request.path.action != "compact" and not conversation.quoted
        reason = obstacle(options, conversation.thread, is_conversation=is_conversation)
        if reason or policy.recall_tool is None:
            return None, reason
        written = dumps([definition(request.dialect, policy), request.dialect.requests.NO_CALLS])
        tokens, settings = await self._tools(written.decode()), policy.recall_tool
        return OwnTool("recall_tool", tokens, settings.share, settings.max_tokens, LEAST_ROOM), ""

    def _cache_state(
        self, request: ClientRequest, conversation: Conversation, target: Target, *, marks: bool
    ) -> CacheState:
        last = conversation.session.state.last_prompt
        key = request.config.version, target.base_url, target.model, last.lifetime
        if (state := self._cache_states.get(key)) is None:
            tariff = tariff_of(target).under(last.lifetime)
            state = self._cache_states[key] = CacheState(tariff.rates, tariff.cache)
        has_expired = last.at > 0 and (last.model != target.model or not state.terms.outlasts(request.at - last.at))
        needs_marks = (
            marks and bool(cache_marks_of(target, request.dialect)) and not is_chatgpt(target, request.headers)
        )
        return replace(state, has_expired=has_expired and not conversation.side_request, needs_marks=needs_marks)

    async def _binding(self, request: ClientRequest, conversation: Conversation, policy: Policy) -> Binding:
        session = conversation.session
        cached, last = session.cached, Binding() if conversation.side_request else session.state.binding
        # A block that quotes another chat is read each time, since those words may have been deleted.
        quoting = {block.text_id for block in last.blocks if block.tag == PastChats.block.tag}
        if missing := quoting | ({block.text_id for block in last.blocks} - cached.block_texts.keys()):
            cached.block_texts = {id: text for id, text in cached.block_texts.items() if id not in missing}
            with suppress(StoreError):
                found = await self._store.reader.texts(request.identity.key, missing)
                cached.block_texts |= {id: text for id, text in found.items() if digest(text) == id}
        return last.within(conversation.thread, digest(policy.shape, *session.state.struck), cached.block_texts)

    async def _checkpoint(
        self, request: ClientRequest, conversation: Conversation, policy: Policy, budget: Budget
    ) -> Checkpoint | None:
        thread = conversation.thread
        furthest = partial(
            self._conversations.furthest, request.identity.key, conversation, checkpoint_shape(policy, budget)
        )
        found = await furthest(newest_step(thread), Checkpoint)
        # After an edit, a cut that was made on the old branch may have dropped what is now the previous exchange.
        if found and found.made_at >= len(thread) and (reply := last_reply(thread)) is not None and found.cut > reply:
            return await furthest(reply, Checkpoint)
        return found

    async def _summary(self, request: ClientRequest, conversation: Conversation, settings: Record | None) -> Summary:
        if settings is None or settings.method != "model":
            return Summary()
        shape, limit = summary_shape(settings), len(conversation.thread)
        return (
            await self._conversations.furthest(request.identity.key, conversation, shape, limit, Summary) or Summary()
        )

    async def _profile(
        self, request: ClientRequest, conversation: Conversation, policy: Policy, dates: Mapping[str, float]
    ) -> Profile | None:
        settings, session = policy.profile, conversation.session
        scope = settings and not session.store_down and scope_of(settings.scope, request.identity, request.headers)
        if not (settings and scope):
            return None
        summary = await self._summary(request, conversation, settings)
        own = await computed(
            lambda: learned(settings, conversation.thread, summary, dates, self._count),
            long=_is_long(conversation),
        )
        afresh_at = request.at if conversation.idle or conversation.trimmed else session.state.afresh_at
        with suppress(StoreError):
            stored = await self._store.reader.profile(request.identity.tenant, scope)
            struck, thread = session.state.struck, conversation.thread
            return Profile(request.identity, scope, stored, own, afresh_at, thread, struck, summary.covered)
        return None


def unrecorded_planner(
    store: Store, limits: Limits, searcher: Searcher, count: Count, cache: SessionCache | None = None
) -> Planner:
    """It reads what `cache` holds of a session, and changes none of it."""
    return Planner(store, Resolver(store, cache or SessionCache(0), count, previews=True), limits, searcher, count)


def _gets_recall_tool(policy: Policy, target: Target, options: RequestOptions) -> bool:
    if policy.recall_tool is None:
        return False
    return policy.recall_tool.models == "any" or (is_good_with_tools(target) and not options.declares_tools)


def _summary_by_model(policy: Policy, options: RequestOptions, *, has_recall: bool) -> SummarySettings | None:
    """Notes are the dearest way to keep the past. A model that can recall it, or has its steps, does without."""
    settings = policy.summary
    if settings is None or settings.method != "model":
        return None
    return None if settings.is_optional and (has_recall or options.declares_tools) else settings


def _likely_policy(request: ClientRequest, session: Session) -> Policy:
    """Routes look at the thread, and a policy says how the thread is found. So the session's last policy goes first."""
    router, mode = request.config.router, session.state.mode
    names = (request.policy, mode.policy if mode else None, router.default)
    return next(router.policies[name] for name in names if name and name in router.policies)


def _route(request: ClientRequest, conversation: Conversation) -> Route:
    if request.unmanaged:
        return Route(RELAYED, request.unmanaged)
    if request.policy:
        return Route(request.policy, because("policy_header"))
    tools, mode = request.options.declares_tools, None if conversation.side_request else conversation.session.state.mode
    who = request.identity
    # A session's agents, and its threads in other APIs, are all on one side of a `percent`.
    session = who.user, who.session or who.opening
    facts = Request(request.model, who.tenant, request.headers, tools, conversation.thread, session)
    return request.config.router.route(facts, mode)


def _newest_bytes(conversation: Conversation) -> int:
    thread = conversation.thread
    return thread[-1].size - (thread[start - 1].size if (start := newest_step(thread)) else 0) if thread else 0


def _already_read(conversation: Conversation) -> int:
    """The tokens that a plan need not work through again. It may have to shorten any tool result, however old."""
    thread = conversation.thread
    is_plain = thread and thread[-1].last_result_or_media < 0 and not conversation.session.state.struck
    return conversation.branch.tokens_read - len(thread) if is_plain else 0


def _is_long(conversation: Conversation, already_read: int = 0) -> bool:
    return bool(conversation.thread) and conversation.thread[-1].total - already_read > 3 * LONG_TOKENS
