# For tool loops: most of the budget goes to the newest steps. The default for requests that declare tools.
extends: hybrid
history_budget: 64000
transcript: {replies: false}
summary: {share: 8%}
retrieval: {share: 5%, turns_in_budget: 25}
tool_results:
  share: 15%
  max_tokens: 3000
  # The tools of Claude Code, Codex, opencode, Gemini CLI, Cline, OpenHands and others that use the same names.
  tools:
    # Plans. Claude Code's newer task tools change one task at a time.
    "[Tt]odo[Ww]rite": &plan {keep: latest}
    "*_todos": *plan
    todo_write: *plan
    update_todo_list: *plan
    update_plan: *plan
    task_tracker: *plan
    ExitPlanMode: *plan
    TaskCreate: &loaded {keep: always}
    TaskUpdate: *loaded
    # Skills, instructions, and the user's answers.
    "[Ss]kill": *loaded
    "*_skill": *loaded
    fetch_instructions: *loaded
    AskUserQuestion: *loaded
    question: *loaded
    request_user_input: *loaded
    ask_followup_question: *loaded
    # Views of files.
    "[Rr]ead": &read
      keep: latest
      by: [file_path, filePath, path, absolute_path, target_file, offset, limit, start_line, end_line]
      refers_back: true
    read_file: *read
    "str_replace_*": {keep: latest, by: [path, command, view_range, old_str, insert_line], refers_back: true, writes: true}
    "[Ww]rite": &write {keep: latest, by: [file_path, filePath, path, old_string, oldString], writes: true}
    "[Ee]dit": *write
    write_*file: *write
    replace: *write
    # Commands.
    "[Bb]ash": &run {keep: latest, by: [command, cmd, commands]}
    "*shell*": *run
    exec_command: *run
    execute_bash: *run
    execute_command: *run
