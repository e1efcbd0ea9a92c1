//! `rightsize watch`: a running job, live in the terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, queue};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::arguments::Watch;
use super::job_names::{self, WrongCall};
use super::live::{self, Feed};
use super::output::Output;
use crate::advice::Policy;
use crate::history::filter::Filter;
use crate::history::selection::Selector;
use crate::model::JobState;
use crate::render;
use crate::settings::Settings;
use crate::sys::clock::Deadline;

const KEY_WAIT: Duration = Duration::from_millis(200);
/// The nodes' frames come at their own times; the picture is drawn no more often than this.
const REDRAW: Duration = Duration::from_secs(1);
const STALE: Duration = Duration::from_secs(8);

/// Returns the caller's running job of that script or name which started last.
fn running_by_name(word: &str) -> Result<Selector> {
    let filter = Filter::script_or_name(word);
    let mut jobs = live::own_jobs()?;
    jobs.retain(|queued| queued.job.state == JobState::Running && filter.passes(&queued.job.submission));
    let latest =
        jobs.iter().map(|queued| &queued.job).max_by_key(|job| (job.started_at.0 as i64, job.id.raw));
    let unknown =
        || WrongCall(format!("{word} is not a job's id, nor the script or name of a running job of yours"));
    Ok(Selector(latest.ok_or_else(unknown)?.id))
}

pub fn run(options: &Watch, settings: &Settings, out: &mut Output) -> Result<()> {
    let words = options.job_option.after(options.job.as_slice());
    let selector = job_names::parse_all(&words, running_by_name)?.first().copied();
    let jobs = live::choose(&live::watchable_jobs(selector.as_slice())?, selector)?;
    let id = jobs[0].job.id;
    let policy = &settings.policy;
    let mut feed = Feed::start(jobs)?;
    let has_ended = if options.once {
        false
    } else if io::stdout().is_terminal() && io::stdin().is_terminal() {
        show_live(&mut feed, policy, out)?
    } else {
        print_each(&mut feed, policy, out)?;
        true
    };
    out.styled(&render::frame(&feed.parts(policy)))?;
    if has_ended {
        out.plain(format!("No more figures are coming. Once the job has ended: rightsize {id}\n"))?;
    }
    Ok(())
}

fn print_each(feed: &mut Feed, policy: &Policy, out: &mut Output) -> io::Result<()> {
    let mut has_news = Some(true);
    while let Some(is_new) = has_news {
        if is_new {
            out.styled(&render::frame(&feed.parts(policy)))?;
            out.flush()?;
            std::thread::sleep(REDRAW);
        }
        has_news = feed.receive(STALE);
    }
    Ok(())
}

/// Gives the terminal back as it was, however we leave.
struct Screen;

impl Screen {
    fn enter() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self;
        execute!(io::stdout(), EnterAlternateScreen, terminal::DisableLineWrap, cursor::Hide).map(|()| screen)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(io::stdout(), cursor::Show, terminal::EnableLineWrap, LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}

/// True if the figures stopped coming, and false if the user left.
fn show_live(feed: &mut Feed, policy: &Policy, out: &Output) -> io::Result<bool> {
    let must_leave = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&must_leave))?;
    }
    let _screen = Screen::enter()?;
    let mut top = 0_usize;
    let mut lines = Vec::new();
    let mut has_news = true;
    let mut redraw = Deadline::after(Duration::ZERO);
    let mut stale = Deadline::after(STALE);
    while !must_leave.load(Ordering::Relaxed) {
        let rows =
            terminal::size().map(|(_, rows)| usize::from(rows)).ok().filter(|&rows| rows > 1).unwrap_or(24)
                - 1;
        if redraw.has_passed() {
            if std::mem::take(&mut has_news) {
                lines =
                    out.coloured(&render::frame(&feed.parts(policy))).lines().map(str::to_owned).collect();
            }
            top = top.min(lines.len().saturating_sub(rows));
            draw(&lines, top, rows, stale.has_passed())?;
            redraw = Deadline::after(REDRAW);
        }
        match feed.receive(Duration::ZERO) {
            None => return Ok(true),
            Some(true) => (has_news, stale) = (true, Deadline::after(STALE)),
            Some(false) => {}
        }
        if event::poll(KEY_WAIT)? {
            redraw = Deadline::after(Duration::ZERO);
            let Event::Key(key) = event::read()? else { continue };
            top = match key.code {
                KeyCode::Char('q') | KeyCode::Esc => break,
                KeyCode::Char('c' | 'd') if key.modifiers == KeyModifiers::CONTROL => break,
                KeyCode::Down | KeyCode::Char('j') => top.saturating_add(1),
                KeyCode::Up | KeyCode::Char('k') => top.saturating_sub(1),
                KeyCode::PageDown | KeyCode::Char(' ') => top.saturating_add(rows),
                KeyCode::PageUp | KeyCode::Char('b') => top.saturating_sub(rows),
                KeyCode::Home => 0,
                KeyCode::End => lines.len(),
                _ => top,
            };
        }
    }
    Ok(false)
}

fn draw(lines: &[String], top: usize, rows: usize, is_stale: bool) -> io::Result<()> {
    let mut screen = Vec::new();
    queue!(screen, cursor::MoveTo(0, 0))?;
    for line in lines.iter().skip(top).take(rows) {
        queue!(screen, Clear(ClearType::CurrentLine))?;
        write!(screen, "{line}\r\n")?;
    }
    queue!(screen, Clear(ClearType::FromCursorDown))?;
    write!(screen, "q quits.")?;
    if lines.len() > rows {
        write!(screen, " Arrows scroll: lines {} to {} of {}.", top + 1, top + rows, lines.len())?;
    }
    if is_stale {
        write!(screen, " No news: is the job suspended?")?;
    }
    let mut stdout = io::stdout();
    stdout.write_all(&screen).and_then(|()| stdout.flush())
}
