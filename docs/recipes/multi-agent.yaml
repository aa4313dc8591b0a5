default_policy: worker

policies:
  planner:
    extends: hybrid
    budget: 32k
  worker:
    extends: agent
    budget: 16k
  reviewer:
    extends: window
    budget: 16k
    window: {turns: 1}

routes:
  - {when: {header: {x-agent-id: planner}}, use: planner}
  - {when: {header: {x-agent-id: "reviewer*"}}, use: reviewer}
