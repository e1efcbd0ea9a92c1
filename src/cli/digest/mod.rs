//! `rightsize digest`: a short message for each person whose jobs, or whose group's, could free much.

mod post;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::arguments;
use super::cluster::reading::Reading;
use super::output::{Output, warn};
use super::progress::Terminal;
use crate::advice::Advice;
use crate::advice::workflow::ToolRequest;
use crate::history::fleet::digest::{Digest, Item, Message};
use crate::history::selection::{Selector, select};
use crate::history::{GroupKind, sources};
use crate::model::JobId;
use crate::render::fleet::Source;
use crate::render::fleet::digest::{Letterhead, mail};
use crate::settings::Settings;
use crate::slurm::inventory;
use crate::sys::clock::Deadline;
use crate::words::count;
use post::{Post, Sent};

const SLURMDBD_TIME: Duration = Duration::from_secs(60);

pub fn run(options: &arguments::Digest, settings: &Settings, out: &mut Output) -> Result<()> {
    let digest_settings = &settings.digest;
    let mut post = options.send.then(|| Post::open(digest_settings)).transpose()?;
    let reading = Reading::of(&options.choice, digest_settings.period, settings)?;
    let mut digest = Digest::new(reading.scope.period);
    reading.each_row(&mut |row| digest.add(row))?;
    let messages = digest.messages(digest_settings.thresholds, &leaders(options, settings)?);
    if messages.is_empty() {
        warn(format_args!(
            "nobody's waste over {} passes the thresholds in [digest]",
            reading.period_in_words
        ));
    }

    let letterhead = Letterhead {
        from: digest_settings.from.as_deref(),
        opening: digest_settings.opening.as_deref(),
        period: &reading.period_in_words,
    };
    let mut failures = 0_u32;
    for mut message in messages {
        let Some(address) = post::address_of(&message.reader, digest_settings) else {
            warn(format_args!("{:?} is no name that mail can go to, and gets no message", message.reader));
            continue;
        };
        if post.as_ref().is_some_and(|post| post.has_written_to(&message.reader)) {
            out.plain(format!("{address}: has had a message in this period\n"))?;
            continue;
        }
        if reading.source() == Source::SiteStore {
            add_requests_of_arrays(&mut message, settings);
        }
        let text = mail(&message, &address, &letterhead);
        match post.as_mut().map(|post| post.send(&message.reader, &address, &text)).transpose()? {
            None => out.plain(format!("{text}\n"))?,
            Some(Sent::Accepted) => out.plain(format!("{address}: sent\n"))?,
            Some(Sent::Failed(cause)) => {
                warn(format_args!("{address}: {cause}"));
                failures += 1;
            }
        }
    }
    out.flush()?;
    ensure!(failures == 0, "{} could not be sent", count(failures, "message"));
    Ok(())
}

/// Returns the readers of each account's section. With `--user` such a section would be only a part of the account.
fn leaders(options: &arguments::Digest, settings: &Settings) -> Result<BTreeMap<String, Vec<String>>> {
    if !options.choice.user.is_empty() {
        return Ok(BTreeMap::new());
    }
    let mut leaders = settings.digest.leaders.clone();
    if options.coordinators {
        let coordinators = inventory::coordinators(Deadline::after(SLURMDBD_TIME));
        for (account, user) in coordinators.context("the accounts' coordinators cannot be read")? {
            leaders.entry(account).or_default().push(user);
        }
    }
    for users in leaders.values_mut() {
        users.sort_unstable();
        users.dedup();
    }
    Ok(leaders)
}

/// A task of an array is given no request, since only all the tasks together can have one.
fn add_requests_of_arrays(message: &mut Message, settings: &Settings) {
    let items = message.sections.iter_mut().flat_map(|section| &mut section.items);
    for item in items.filter(|item| item.latest.id.array.is_some()) {
        let advice = advice_on_array(item, settings).unwrap_or_default();
        item.latest.tool_request = advice.tool_request.as_ref().map(ToolRequest::text);
        item.latest.next_request = advice.next_request;
    }
}

fn advice_on_array(item: &Item, settings: &Settings) -> Option<Advice> {
    let selectors = [Selector(JobId::plain(item.latest.id.submitted()))];
    let catalog = sources::named(&selectors, true, settings, &Terminal).ok()?;
    let (tasks, _) = select(&catalog.entries(), &selectors);
    let array = catalog.group(GroupKind::Array, String::new(), tasks.first()?, &settings.policy);
    let was_seen_whole = array
        .latest
        .is_some_and(|task| task.submission.user.as_ref() == Some(&item.user) && task.script.is_some());
    was_seen_whole.then_some(array.advice.advice)
}
