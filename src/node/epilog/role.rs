//! Which part a node plays at a job's end. This is a pure choice, from what the node knows.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// It merges every node's figures, and writes the outputs.
    Lead,
    /// It passes its own figures, and those of the nodes below it, up the job's tree.
    Member,
    /// It is the first node of a job or component, but the lead is `node`, which listens under the id `job`.
    Relay { job: u32, node: String },
}

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub job: u32,
    pub here: &'a str,
    /// This node ran the batch script, and so holds the output file.
    pub ran_script: bool,
    /// The first of the job's nodes, if anything has named it.
    pub first: Option<&'a str>,
    /// It is `None` until the controller has been asked.
    pub whole_job: Option<WholeJob<'a>>,
}

/// What the controller says of the job as a whole. If it did not answer, the job stands for itself.
#[derive(Clone, Copy)]
pub struct WholeJob<'a> {
    /// The first component of a heterogeneous job, and otherwise the job itself.
    pub leader: u32,
    pub batch_host: Option<&'a str>,
    pub leaders_first: Option<&'a str>,
}

/// Returns `None` if only the controller can tell.
pub fn choose(situation: Situation<'_>) -> Option<Role> {
    let Situation { job, here, ran_script, first, whole_job } = situation;
    if ran_script {
        return Some(Role::Lead);
    }
    if first.is_some_and(|first| first != here) {
        return Some(Role::Member);
    }
    let WholeJob { leader, batch_host, leaders_first } = whole_job?;
    Some(match batch_host.or(leaders_first) {
        Some(lead) if (leader, lead) != (job, here) => Role::Relay { job: leader, node: lead.into() },
        _ => Role::Lead,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_situation_has_its_role() {
        let told = |leader, batch_host, leaders_first| Some(WholeJob { leader, batch_host, leaders_first });
        let relay = |job, node: &str| Some(Role::Relay { job, node: node.into() });
        let (lead, member) = (Some(Role::Lead), Some(Role::Member));
        let (n1, n2) = (Some("n1"), Some("n2"));
        // Each row is job 7 as the node n1 sees it.
        let table = [
            ("the batch host, first", true, n1, None, lead.clone()),
            ("the batch host, not first", true, n2, None, lead.clone()),
            ("the batch host, with no list of nodes", true, None, None, lead.clone()),
            ("a later node", false, n2, None, member.clone()),
            ("a later node that had to ask", false, n2, told(7, n2, n2), member.clone()),
            ("a later node of a later component", false, n2, told(6, n1, n1), member),
            ("the first node, before asking", false, n1, None, None),
            ("a node that knows of no other", false, None, None, None),
            ("the first node of srun's job", false, n1, told(7, None, n1), lead.clone()),
            ("the batch host, whose sampler was lost", false, n1, told(7, n1, n1), lead.clone()),
            ("the first node, with a silent controller", false, n1, told(7, None, None), lead.clone()),
            ("an unplaced node, with a silent controller", false, None, told(7, None, None), lead),
            ("the first node, but not the batch host", false, n1, told(7, n2, n1), relay(7, "n2")),
            ("the first node of a later component", false, n1, told(6, n2, n2), relay(6, "n2")),
            ("the same, of srun's job", false, n1, told(6, None, n2), relay(6, "n2")),
            ("a later component on the lead's own node", false, n1, told(6, n1, n1), relay(6, "n1")),
        ];
        for (what, ran_script, first, whole_job, role) in table {
            assert_eq!(
                choose(Situation { job: 7, here: "n1", ran_script, first, whole_job }),
                role,
                "{what}"
            );
        }
    }
}
