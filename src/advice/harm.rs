//! Finds the runs that went badly after their request shrank, although the same work had gone well before.

use std::collections::{HashMap, HashSet};

use super::policy::Policy;
use super::sketch::{Ending, Sketch};
use super::threshold::harm::SLOWER;
use crate::model::{Resource, RuleId};

/// Slurm counts a run in whole seconds, and with its launch, so a smaller loss of time shows nothing.
const NOISE_SECONDS: f32 = 3.0;

/// The runs are named by their positions among those that were searched.
#[derive(Clone, Copy, Debug)]
pub struct Harm {
    pub harmed: usize,
    /// The last run of the same work that went well with more.
    pub worked: usize,
    /// This is [`Ending::Worked`] for a run that was only slow.
    pub ending: Ending,
    /// The resources that shrank and can have caused it, in the order of [`Resource::ALL`].
    blamed: [bool; 4],
    /// A run of the same work was seen to use more than the harmed one had, so its figures already rule the cut out.
    pub is_explained: bool,
}

impl Harm {
    pub fn blames(&self, resource: Resource) -> bool {
        self.blamed[resource as usize]
    }
}

/// `runs` are in the order that they started, and so are the harms. One is left out if the same work has since gone
/// well with as little.
pub fn find<T: AsRef<Sketch>>(runs: &[T], policy: &Policy) -> Vec<Harm> {
    if !policy.is_on(RuleId::CutDidHarm) {
        return Vec::new();
    }
    let mut harms: Vec<Harm> = Vec::new();
    for positions in work_that_shrank(runs).values() {
        let same_work: Vec<(usize, &Sketch)> = positions.iter().map(|&at| (at, runs[at].as_ref())).collect();
        harms.extend(in_same_work(&same_work, policy.get(&SLOWER) as f32));
    }
    harms.sort_by_key(|harm| harm.harmed);
    harms
}

/// Returns the positions of the runs that show a cut to have done harm.
pub fn proof_of_harm<T: AsRef<Sketch>>(runs: &[T], policy: &Policy) -> HashSet<usize> {
    find(runs, policy).iter().flat_map(|harm| [harm.harmed, harm.worked]).collect()
}

/// Returns the positions of the runs of each piece of work that ever had less than an earlier run of the workload.
fn work_that_shrank<T: AsRef<Sketch>>(runs: &[T]) -> HashMap<(u64, u32), Vec<usize>> {
    let mut most = [0.0_f32; 4];
    let mut shrank = HashSet::new();
    for run in runs.iter().map(AsRef::as_ref) {
        let Some(work) = run.work.identity() else { continue };
        if Resource::ALL.into_iter().any(|resource| run.had(resource) < most[resource as usize]) {
            shrank.insert(work);
        }
        most = Resource::ALL.map(|resource| most[resource as usize].max(run.had(resource)));
    }
    let mut positions = HashMap::<_, Vec<usize>>::new();
    for (position, run) in runs.iter().enumerate().take_while(|_| !shrank.is_empty()) {
        if let Some(work) = run.as_ref().work.identity().filter(|work| shrank.contains(work)) {
            positions.entry(work).or_default().push(position);
        }
    }
    positions.retain(|_, positions| positions.len() > 1);
    positions
}

fn in_same_work(runs: &[(usize, &Sketch)], slower: f32) -> Vec<Harm> {
    let mut harms: Vec<(Harm, &Sketch)> = Vec::new();
    let mut worked: Option<(usize, &Sketch)> = None;
    let mut longest = 0.0_f32;
    for &(position, run) in runs {
        let is_slow = run.elapsed > longest * slower && run.elapsed > longest + NOISE_SECONDS;
        let harm = worked.filter(|_| !run.stand_in().is_unharmed).and_then(|(worked, before)| {
            let blamed = blamed(before, run, is_slow);
            let harm = Harm { harmed: position, worked, ending: run.ending(), blamed, is_explained: false };
            blamed.contains(&true).then_some(harm)
        });
        if let Some(harm) = harm {
            harms.push((harm, run));
        } else if run.ending() == Ending::Worked {
            harms.retain(|(harm, harmed)| {
                let had_more = |resource| harm.blames(resource) && run.had(resource) > harmed.had(resource);
                Resource::ALL.into_iter().any(had_more)
            });
            worked = Some((position, run));
            longest = longest.max(run.elapsed);
        }
    }
    let peak = runs.iter().filter(|(_, run)| run.has_no_doubt()).map(|(_, run)| run.peak).fold(0.0, f32::max);
    let explained = |(harm, harmed): (Harm, &Sketch)| {
        let is_explained = match harm.ending {
            Ending::OutOfMemory => peak > harmed.had(Resource::Memory),
            Ending::TimedOut => longest > harmed.had(Resource::Time),
            _ => false,
        };
        Harm { is_explained, ..harm }
    };
    harms.into_iter().map(explained).collect()
}

/// Returns the resources of which `run` had less than `before`, among those that can have made it go as it did.
fn blamed(before: &Sketch, run: &Sketch, is_slow: bool) -> [bool; 4] {
    use Resource::{Cores, Gpus, Memory, Time};
    let shrank = |resource| run.had(resource) < before.had(resource);
    let for_speed: &[Resource] = if shrank(Gpus) || shrank(Cores) { &[Gpus, Cores] } else { &[Memory] };
    let suspects: &[Resource] = match run.ending() {
        Ending::OutOfMemory | Ending::Thrashed => &[Memory],
        Ending::Failed => &[Gpus, Cores, Memory],
        Ending::TimedOut if shrank(Time) => &[Gpus, Cores, Time],
        Ending::TimedOut => for_speed,
        Ending::Worked if is_slow => for_speed,
        Ending::Worked | Ending::Other => &[],
    };
    Resource::ALL.map(|resource| suspects.contains(&resource) && shrank(resource))
}
