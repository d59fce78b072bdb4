"""The phases, verdicts and reasons that status and the scorecard show. Users' programs depend on these values.

They are plain strings, because they are stored and printed as they are, and a runner may report any other reason.
"""

from typing import Final


class Phase:
    """Of a run or a Trial. Only a run is Suspended or Stalled, and only a Trial is Paused or Pruned."""

    PENDING: Final = "Pending"
    RUNNING: Final = "Running"
    SUSPENDED: Final = "Suspended"
    STALLED: Final = "Stalled"
    PAUSED: Final = "Paused"
    PRUNED: Final = "Pruned"
    SUCCEEDED: Final = "Succeeded"
    FAILED: Final = "Failed"


class GateVerdict:
    PASSED: Final = "Passed"
    FAILED: Final = "Failed"
    INCONCLUSIVE: Final = "Inconclusive"


class Reason:
    # A run goes on, or has ended as it should.
    PENDING: Final = "Pending"
    LOADING_DATASET: Final = "LoadingDataset"
    COLLECTING_TRAFFIC: Final = "CollectingTraffic"
    QUEUED: Final = "Queued"
    EVALUATING: Final = "Evaluating"
    CONFIRMING: Final = "Confirming"
    PROVIDER_UNAVAILABLE: Final = "ProviderUnavailable"
    STOPPING: Final = "Stopping"
    SUSPENDED: Final = "Suspended"
    FINISHED: Final = "Finished"
    GATE_PASSED: Final = "GatePassed"
    GATE_FAILED: Final = "GateFailed"
    GATE_INCONCLUSIVE: Final = "GateInconclusive"

    # A run cannot go on.
    INVALID_SPEC: Final = "InvalidSpec"
    BUDGET_EXHAUSTED: Final = "BudgetExhausted"
    SPEND_QUOTA_EXHAUSTED: Final = "SpendQuotaExhausted"
    ALL_OUTPUTS_FAILED: Final = "AllOutputsFailed"
    TRIAL_FAILED: Final = "TrialFailed"
    RUNNER_FAILED: Final = "RunnerFailed"
    SUPERSEDED: Final = "Superseded"
    SOURCE_CHANGED: Final = "SourceChanged"
    TOO_LITTLE_TRAFFIC: Final = "TooLittleTraffic"
    NO_RESPONSE: Final = "NoResponse"

    # A model, a service or the user's code has a fault that no retry can mend.
    AUTHENTICATION_FAILED: Final = "AuthenticationFailed"
    MISSING_KEY: Final = "MissingKey"
    QUOTA_EXHAUSTED: Final = "QuotaExhausted"
    UNKNOWN_MODEL: Final = "UnknownModel"
    INVALID_MODEL: Final = "InvalidModel"
    MODEL_UNUSABLE: Final = "ModelUnusable"
    BAD_ENDPOINT: Final = "BadEndpoint"
    REQUEST_REJECTED: Final = "RequestRejected"
    REPEATED_REJECTION: Final = "RepeatedRejection"
    UNEXPECTED_REPLY: Final = "UnexpectedReply"
    MISSING_DEPENDENCY: Final = "MissingDependency"
    IMPORT_FAILED: Final = "ImportFailed"
    WRONG_THREAD: Final = "WrongThread"
    UNKNOWN_SPEND: Final = "UnknownSpend"
    UNKNOWN_PRICE: Final = "UnknownPrice"

    # An optimizer.
    OPTIMIZER_FAILED: Final = "OptimizerFailed"
    PROPOSER_FAILED: Final = "ProposerFailed"
    PROPOSER_UNAVAILABLE: Final = "ProposerUnavailable"
    AGENT_FAILED: Final = "AgentFailed"

    # A Judge.
    CALIBRATED: Final = "Calibrated"
    UNCALIBRATED: Final = "Uncalibrated"
    CALIBRATING: Final = "Calibrating"
    BELOW_MIN_KAPPA: Final = "BelowMinKappa"
    JUDGE_MISSING: Final = "JudgeMissing"
    JUDGE_NOT_READY: Final = "JudgeNotReady"

    # A SpendQuota.
    ENFORCED: Final = "Enforced"
    HAS_ROOM: Final = "HasRoom"

    # The store.
    STORE_UNAVAILABLE: Final = "StoreUnavailable"
    STORE_FULL: Final = "StoreFull"
    STORE_READ_ONLY: Final = "StoreReadOnly"
    STORE_TOO_NEW: Final = "StoreTooNew"
    ALREADY_RUNNING: Final = "AlreadyRunning"
    CLAIM_LOST: Final = "ClaimLost"
    EVIDENCE_LOST: Final = "EvidenceLost"

    # The operator.
    CONFIG_MAP_MISSING: Final = "ConfigMapMissing"
    CLUSTER_MODEL_MISSING: Final = "ClusterModelMissing"
    ROLLOUT_IN_PROGRESS: Final = "RolloutInProgress"
    RESULTS_NAME_TAKEN: Final = "ResultsNameTaken"
    RESULTS_NOT_WRITTEN: Final = "ResultsNotWritten"
    OPERATOR_ERROR: Final = "OperatorError"

    # A runner's pod cannot start.
    SECRET_MISSING: Final = "SecretMissing"
    CLAIM_MISSING: Final = "ClaimMissing"
    IMAGE_PULL_FAILED: Final = "ImagePullFailed"
    CONTAINER_INVALID: Final = "ContainerInvalid"
    POD_SECURITY_REFUSED: Final = "PodSecurityRefused"
    RUNNER_REFUSED: Final = "RunnerRefused"
    QUOTA_EXCEEDED: Final = "QuotaExceeded"
    UNSCHEDULABLE: Final = "Unschedulable"
    POD_NOT_STARTED: Final = "PodNotStarted"

    # How a runner ended.
    IDLE: Final = "Idle"
    RUNNER_CRASHED: Final = "RunnerCrashed"
    RUNNER_SILENT: Final = "RunnerSilent"
    RUNNER_TIMED_OUT: Final = "RunnerTimedOut"
    NO_RESULT: Final = "NoResult"

    # Ray.
    RAY_UNAVAILABLE: Final = "RayUnavailable"
    RAY_HAS_NO_ROOM: Final = "RayHasNoRoom"
    RAY_WORKERS_LOST: Final = "RayWorkersLost"
    KUBE_RAY_MISSING: Final = "KubeRayMissing"
    RAY_NOT_STARTED: Final = "RayNotStarted"
    RAY_HEAD_LOST: Final = "RayHeadLost"
    RAY_JOB_INVALID: Final = "RayJobInvalid"
    RAY_JOB_SUSPENDED: Final = "RayJobSuspended"
    RAY_JOB_STOPPED: Final = "RayJobStopped"
    RAY_JOB_FAILED: Final = "RayJobFailed"

    # The command line.
    INTERRUPTED: Final = "Interrupted"
    TIMED_OUT: Final = "TimedOut"
    NOT_OBSERVED: Final = "NotObserved"
    SYSTEM_ERROR: Final = "SystemError"
    INTERNAL_ERROR: Final = "InternalError"


ACTIVE_PHASES: Final = (Phase.PENDING, Phase.RUNNING)
# A run that is Suspended or Stalled is neither active nor complete: it has stopped, and can go on.
COMPLETE_PHASES: Final = (Phase.SUCCEEDED, Phase.FAILED)
