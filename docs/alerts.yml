# Example rules for Prometheus. Every replica reports the totals of all, so they are taken with `max`, never `sum`.
# If one Prometheus watches gateways with different stores, add `job` to each `by`.
groups:
  - name: ctxmode
    rules:
      - alert: CtxmodeStoreDown
        expr: ctxmode_store_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its store. Requests that need stored history are refused."

      - alert: CtxmodeConfigBroken
        expr: ctxmode_config_ok == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs on its last good config. `ctxmode check` names the mistake."

      - alert: CtxmodeRequestsFailing
        expr: |
          max by (policy) (rate(ctxmode_failed_total[10m]))
            / sum by (policy) (max by (policy, outcome) (rate(ctxmode_requests_total[10m]))) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests under {{ $labels.policy }} fail. See `ctxmode logs --failed`."

      - alert: CtxmodeRepeatedQuestions
        expr: |
          max by (policy) (increase(ctxmode_repeated_questions_total[1h]) / increase(ctxmode_turns_total[1h])) > 0.05
            and max by (policy) (increase(ctxmode_turns_total[1h])) >= 50
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of turns under {{ $labels.policy }} repeat a question. The model may be forgetting."

      - alert: CtxmodeSummariserFailing
        expr: |
          max by (policy) (rate(ctxmode_own_calls_total{purpose="summary", outcome="error"}[30m]))
            / sum by (policy) (max by (policy, outcome) (rate(ctxmode_own_calls_total{purpose="summary"}[30m]))) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of summariser calls under {{ $labels.policy }} fail."

      - alert: CtxmodeLosingMoney
        expr: |
          max by (policy) (
            (increase(ctxmode_sent_cost_dollars_total[6h]) + increase(ctxmode_summariser_cost_dollars_total[6h]))
              / increase(ctxmode_untouched_cost_dollars_total[6h])
          ) > 1.1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.policy }} costs {{ $value | humanizePercentage }} of what the untouched history would."

      - alert: CtxmodeSystemPromptKeepsChanging
        expr: |
          max by (policy) (increase(ctxmode_system_prompt_changes_total[1h]) / increase(ctxmode_continued_requests_total[1h])) > 0.5
            and max by (policy) (increase(ctxmode_continued_requests_total[1h])) >= 20
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "The system prompt under {{ $labels.policy }} changes on most requests, which defeats the provider's cache."

      - alert: CtxmodeLargeSystemPrompt
        expr: max by (policy) (rate(ctxmode_large_system_prompts_total[1h]) / rate(ctxmode_context_tokens_count[1h])) > 0.5
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Most system prompts under {{ $labels.policy }} are over 2,000 tokens, and are never cut."

      - alert: CtxmodeUpstreamTruncates
        expr: max by (policy) (increase(ctxmode_truncated_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The upstream seems to cut prompts under {{ $labels.policy }} by itself. Set the model's context_window."

      - alert: CtxmodeSlowFirstToken
        expr: |
          histogram_quantile(0.95,
            max by (policy, input, le) (rate(ctxmode_first_token_seconds_bucket{reply="streamed"}[15m]))) > 8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "p95 to the first token is {{ $value | humanizeDuration }} for inputs of {{ $labels.input }} under {{ $labels.policy }}."
