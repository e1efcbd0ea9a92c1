//! Who should be told of waste, and of which few workloads.

use std::collections::{BTreeMap, HashMap};

use super::{Period, Tally, Waste, rules_of};
use crate::advice::NewOption;
use crate::model::{Holding, JobId, JobState, RuleId, RunRow, Seconds, UnixTime};

const OWN_WORKLOADS: usize = 3;
const WORKLOADS_OF_AN_ACCOUNT: usize = 5;
/// A later run with nothing to change settles the matter, unless it was shorter than this share of the wasteful one.
const TELLING_SHARE: f64 = 0.25;

/// A workload's runs that had something to change.
#[derive(Clone)]
pub struct Item {
    pub user: String,
    account: Option<String>,
    pub workload: String,
    pub jobs: u32,
    pub waste: Waste,
    pub latest: Latest,
}

/// The last of those to end. Its request rests on the ones before.
#[derive(Clone)]
pub struct Latest {
    pub id: JobId,
    ended_at: UnixTime,
    elapsed: Seconds,
    /// Its GPUs, cores and memory.
    pub holdings: [Holding; 3],
    pub rules: Vec<RuleId>,
    pub next_request: Vec<NewOption>,
    /// This is shown in place of the options, for a job that a workflow tool submitted.
    pub tool_request: Option<String>,
    pub was_given: bool,
}

/// What a message says of its reader's own jobs, or of an account that the reader leads.
#[derive(Clone)]
pub struct Section {
    pub account: Option<String>,
    pub jobs: u32,
    pub waste: Waste,
    /// The worst few.
    pub items: Vec<Item>,
    pub other_workloads: usize,
}

pub struct Message {
    pub reader: String,
    pub sections: Vec<Section>,
}

#[derive(Default)]
struct Runs {
    item: Option<Box<Item>>,
    /// The end and the length of the last run that completed with nothing to change.
    last_fine: Option<(UnixTime, Seconds)>,
}

pub struct Digest {
    period: Period,
    /// The key is the workload's, and the account.
    workloads: HashMap<(u64, Option<String>), Runs>,
}

impl Digest {
    pub fn new(period: Period) -> Self {
        Self { period, workloads: HashMap::new() }
    }

    pub fn add(&mut self, row: &RunRow<'_>) {
        let (Some(hours), Some(user)) = (self.period.hours_of(row), &row.user) else { return };
        let account = row.account.as_deref().map(str::to_ascii_lowercase);
        let runs = self.workloads.entry((row.workload_key, account.clone())).or_default();
        let rules = rules_of(row);
        if rules.is_empty() && row.next_request.is_empty() {
            if row.state == JobState::Completed
                && row.is_measured()
                && runs.last_fine.is_none_or(|(end, _)| end < row.ended_at)
            {
                runs.last_fine = Some((row.ended_at, row.elapsed));
            }
            return;
        }
        let latest = || Latest {
            id: row.id,
            ended_at: row.ended_at,
            elapsed: row.elapsed,
            holdings: [row.gpus, row.cores, row.memory],
            rules: rules.clone(),
            next_request: NewOption::parse_all(row.next_request.split_whitespace()),
            tool_request: row.tool_request.as_deref().map(str::to_owned),
            was_given: row.was_given,
        };
        let item = runs.item.get_or_insert_with(|| {
            Box::new(Item {
                user: user.to_string(),
                account,
                workload: row.workload.to_string(),
                jobs: 0,
                waste: Waste::default(),
                latest: latest(),
            })
        });
        item.jobs += 1;
        item.waste.add(Tally::of(row, &rules, hours).waste());
        if row.ended_at > item.latest.ended_at {
            item.latest = latest();
        }
    }

    /// Returns one message for each person who has a section that passes one of `thresholds`. `leaders` has the
    /// readers of each account's section.
    pub fn messages(self, thresholds: [f64; 3], leaders: &BTreeMap<String, Vec<String>>) -> Vec<Message> {
        let mut items: Vec<Box<Item>> =
            self.workloads.into_values().filter_map(Runs::unless_mended).collect();
        items.sort_by(|a, b| b.waste.compare(a.waste).then(a.latest.id.cmp(&b.latest.id)));
        let mut by_user = BTreeMap::<&str, Vec<&Item>>::new();
        let mut by_account = BTreeMap::<&str, Vec<&Item>>::new();
        for item in items.iter().filter(|item| item.waste.is_any()) {
            by_user.entry(&item.user).or_default().push(item);
            if let Some(account) = &item.account {
                by_account.entry(account).or_default().push(item);
            }
        }

        let mut sections = BTreeMap::<&str, Vec<Section>>::new();
        for (user, items) in by_user {
            sections.entry(user).or_default().extend(Section::of(None, &items, OWN_WORKLOADS, thresholds));
        }
        for (account, items) in by_account {
            let section = Section::of(Some(account), &items, WORKLOADS_OF_AN_ACCOUNT, thresholds);
            for leader in leaders.get(account).into_iter().flatten() {
                sections.entry(leader).or_default().extend(section.clone());
            }
        }
        let due = sections.into_iter().filter(|(_, sections)| !sections.is_empty());
        due.map(|(reader, sections)| Message { reader: reader.into(), sections }).collect()
    }
}

impl Runs {
    /// Nobody is told of what they have put right since.
    fn unless_mended(self) -> Option<Box<Item>> {
        let item = self.item?;
        let mends = |(ended_at, elapsed)| {
            ended_at > item.latest.ended_at && elapsed >= item.latest.elapsed * TELLING_SHARE
        };
        (!self.last_fine.is_some_and(mends)).then_some(item)
    }
}

impl Section {
    /// `items` come with the worst first. They are shown by the resources that passed their threshold.
    fn of(account: Option<&str>, items: &[&Item], shown: usize, thresholds: [f64; 3]) -> Option<Self> {
        let mut waste = Waste::default();
        for item in items {
            waste.add(item.waste);
        }
        let passes =
            [0, 1, 2].map(|resource| waste.0[resource] > 0.0 && waste.0[resource] >= thresholds[resource]);
        let mut items = items.to_vec();
        if !passes[0] {
            items.sort_by(|a, b| b.waste.apart_from_gpus().total_cmp(&a.waste.apart_from_gpus()));
        }
        passes.contains(&true).then(|| Self {
            account: account.map(str::to_owned),
            jobs: items.iter().map(|item| item.jobs).sum(),
            waste,
            other_workloads: items.len().saturating_sub(shown),
            items: items.into_iter().take(shown).cloned().collect(),
        })
    }
}
