default_policy: project

policies:
  project:
    extends: summary
    budget: 16k
    window: {share: 30%}
    summary: {share: 15%, max_tokens: 2400}
    retrieval: {share: 10%}
    knowledge: {collections: [project], share: 35%, max_tokens: 5600}
    profile:
      scope: x-project-id
      method: model
      share: 10%
      fields:
        goal: what the project is for
        stage: where it stands now
        decisions: what has been decided
