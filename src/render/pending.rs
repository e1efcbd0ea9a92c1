//! Why a job waits, in plain words.

/// `reason` is Slurm's own word, perhaps with details after a comma.
pub fn why_waiting(reason: &str) -> String {
    let word = reason.split([',', ' ']).next().unwrap_or_default();
    let plain = match word {
        "Priority" => "jobs of higher priority are ahead of it",
        "Resources" => "it is next, and waits for cores, memory or GPUs to come free",
        "None" => "the scheduler has not looked at it yet",
        "Dependency" => "it waits for a job that it depends on",
        "DependencyNeverSatisfied" => "a job that it depends on ended the wrong way, so it will never start",
        "BeginTime" => "its start time has not come",
        "JobHeldUser" => "you held it; `scontrol release` lets it go",
        "JobHeldAdmin" => "an administrator holds it",
        "JobArrayTaskLimit" => "its array already runs as many tasks at once as it allows",
        "JobHoldMaxRequeue" => "it was requeued too often, and is held",
        "launch" => "it failed to launch, and is held; `scontrol release` tries again",
        "ReqNodeNotAvail" if reason.contains("maintenance") => {
            "it could not end before the next maintenance; a shorter time limit may start sooner"
        }
        "ReqNodeNotAvail" | "Nodes" | "NodeDown" => "the nodes that it needs are down, drained or reserved",
        "Reservation" => "its reservation has not begun",
        "Licenses" => "it waits for a licence",
        "PartitionDown" | "PartitionInactive" => "its partition is not running jobs",
        "PartitionTimeLimit" => "its time limit is over the partition's, so it will not start as it is",
        "PartitionNodeLimit" | "PartitionConfig" | "BadConstraints" | "MaxMemPerLimit" => {
            "its partition cannot give what it asks for, so it will not start as it is"
        }
        "InvalidAccount" | "InvalidQOS" | "AccountNotAllowed" | "QOSNotAllowed" => {
            "its account or QOS is not allowed here, so it will not start as it is"
        }
        "Prolog" | "Cleaning" => "its nodes are being made ready",
        _ if !["QOS", "Assoc", "Max"].iter().any(|start| word.starts_with(start)) => {
            return format!("Slurm says {reason}");
        }
        _ if word.starts_with("QOSMin") => {
            "it asks for less than its QOS requires, so it will not start as it is"
        }
        _ if word.contains("PerJob") || word.contains("PerNode") => {
            "it asks for more than one job may have, so it will not start as it is"
        }
        _ if word.contains("Minutes") && !word.contains("Run") => "its account or QOS has used up its hours",
        _ if word.contains("PerUser") || word == "AssocMaxJobsLimit" => {
            "your other jobs hold all that one user may; it starts as they end"
        }
        _ => "other jobs of its account or QOS hold all that the group may; it starts as they end",
    };
    format!("{plain} ({word})")
}

#[cfg(test)]
mod tests {
    use super::why_waiting;

    #[test]
    fn limits_that_pass_are_told_from_those_that_do_not_and_unknown_words_are_kept() {
        for (reason, part) in [
            ("QOSMaxGRESPerUser", "starts as they end"),
            ("QOSMaxWallDurationPerJobLimit", "will not start"),
            ("AssocGrpCPUMinutesLimit", "used up"),
            ("AssocGrpCPURunMinutesLimit", "starts as they end"),
            ("ReqNodeNotAvail, Reserved for maintenance", "shorter time limit"),
            ("SomethingNew", "Slurm says SomethingNew"),
        ] {
            assert!(why_waiting(reason).contains(part), "{reason}: {}", why_waiting(reason));
        }
    }
}
