from runners.agents.claude_code import ClaudeCode
from runners.agents.turn import Endpoint, Permissions
from tests.support.captures import PLACES, a_turn


def test_on_the_users_machine_no_tool_that_writes_is_approved_beyond_the_workspace():
    tools = ["Read", "Edit", "MultiEdit", "Write", "NotebookEdit", "Bash(git *)"]
    turn = a_turn(permissions=Permissions.EDIT, options={"allowed_tools": tools})

    arguments = ClaudeCode().invocation(turn, Endpoint(), {}).arguments

    assert arguments[-6:] == [
        *("--tools", "Read,Edit,MultiEdit,Write,NotebookEdit,Bash", "--permission-mode", "dontAsk"),
        *("--allowedTools", f"Edit(/{PLACES.workspace}/**),Read"),
    ]
