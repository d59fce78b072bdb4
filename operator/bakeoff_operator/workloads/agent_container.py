"""Where an optimizer's `proposer.command` runs: a container beside the runner, with no token, file or variable of its.

The runner writes the MCP server's address and token to a volume that the two share, and the agent can only read.
"""

import copy
from collections.abc import Sequence

from bakeoff_core.spec.base import Json

_FOLDER = "/bakeoff/agent"
_INVITATION = {"name": "BAKEOFF_AGENT_INVITATION", "value": f"{_FOLDER}/invitation.json"}


def agent_container(runner: Json, command: Sequence[str]) -> Json:
    """It has the runner's image, which must hold the command."""
    # The kubelet would expand $(NAME), and read $$ as $.
    literal = [word.replace("$", "$$") for word in command]
    return {name: runner.get(name) for name in ("image", "imagePullPolicy", "resources", "securityContext")} | {
        "name": "agent",
        "restartPolicy": "Always",  # Among the init containers, this makes it one that ends with the runner.
        "command": ["python", "-P", "-m", "bakeoff_runners.optimizers.agent.launcher", *literal],
        "workingDir": "/tmp",
        "env": [_INVITATION, {"name": "HOME", "value": "/tmp"}],
        "volumeMounts": [
            {"name": "invitation", "mountPath": _FOLDER, "readOnly": True},
            {"name": "agent-tmp", "mountPath": "/tmp"},
        ],
    }


def with_agent(template: Json, command: Sequence[str]) -> Json:
    """The optimizer's pod template, with the agent in it."""
    template = copy.deepcopy(template)
    pod = template["spec"]
    runner = pod["containers"][0]
    runner["env"] = [*(each for each in runner["env"] if each.get("name") != _INVITATION["name"]), _INVITATION]
    runner["volumeMounts"].append({"name": "invitation", "mountPath": _FOLDER})
    pod["volumes"] += [{"name": "invitation", "emptyDir": {"medium": "Memory"}}, {"name": "agent-tmp", "emptyDir": {}}]
    pod["initContainers"] = [agent_container(runner, command)]
    pod["automountServiceAccountToken"] = False  # It would be mounted in every container.
    return template
