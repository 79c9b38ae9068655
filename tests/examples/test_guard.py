from pathlib import Path


def test_a_command_that_the_user_declines_is_blocked(fake_omp):
    clean = {"tool": {"name": "bash", "args": {"command": "make clean"}}}
    omp = fake_omp(clean, "I will leave it.", real_only=True)
    guard = Path(__file__).with_name("guard.ts")
    chat = omp.converse("Tidy up.", extensions=[guard], answers=[False])
    assert (chat.notices, chat.errors) == (["Blocked a command."], [])
    assert "The user said no." in omp.requests[1].messages[-1].text
