mod groups;
mod guards;
mod properties;
mod wording;

use super::{Advice, Policy};
use crate::model::Run;
use crate::model::fixtures::inventory;

fn advise(job: &Run) -> Advice {
    super::advise(job, &inventory(), &Policy::default())
}

fn rules(advice: &Advice) -> Vec<&str> {
    advice.findings.iter().map(|finding| finding.rule.name()).collect()
}
