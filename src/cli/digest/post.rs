//! Hands messages to the local `sendmail`, and keeps note so that nobody gets two in one period.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::format::to_json;
use crate::settings::DigestSettings;
use crate::sys::child::{self, Background};
use crate::sys::clock::{self, Deadline};
use crate::sys::files;

const LOCK_TIME: Duration = Duration::from_secs(5);
const SEND_TIME: Duration = Duration::from_secs(60);

pub struct Post<'a> {
    settings: &'a DigestSettings,
    /// When each person was last written to, in seconds since 1970. It is the content of `sent_file`.
    written_at: BTreeMap<String, u64>,
    _lock: File,
}

pub enum Sent {
    Accepted,
    Failed(String),
}

/// Returns `None` for a name that could mean anything but that one user to a mail program.
pub fn address_of(user: &str, settings: &DigestSettings) -> Option<String> {
    let is_plain = user.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
        && user.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-@".contains(&byte))
        && user.matches('@').count() <= 1
        // A number stands for a user whom the job's node did not know.
        && user.parse::<u32>().is_err();
    is_plain.then(|| match &settings.domain {
        Some(domain) if !user.contains('@') => format!("{user}@{domain}"),
        _ => user.to_owned(),
    })
}

impl<'a> Post<'a> {
    /// Fails unless what is sent can be noted.
    pub fn open(settings: &'a DigestSettings) -> Result<Self> {
        ensure!(
            settings.may_send,
            "nothing is sent while [digest] has a mistake; `rightsize doctor` names it"
        );
        ensure!(
            settings.sendmail.is_file(),
            "there is no {}; install a mail program, or set digest.sendmail",
            settings.sendmail.display()
        );
        let file = &settings.sent_file;
        let unusable = || format!("nothing is sent, since {} cannot note it", file.display());
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(file.parent().unwrap_or(file))
            .with_context(unusable)?;
        let lock_file = file.with_extension("lock");
        File::options().append(true).create(true).open(&lock_file).with_context(unusable)?;
        let lock =
            files::lock(&lock_file, Deadline::after(LOCK_TIME)).context("another digest is being sent")?;
        let written_at = match fs::read(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => BTreeMap::new(),
            read => read.and_then(|text| Ok(serde_json::from_slice(&text)?)).with_context(unusable)?,
        };
        Ok(Self { settings, written_at, _lock: lock })
    }

    pub fn has_written_to(&self, user: &str) -> bool {
        self.written_at.get(user).is_some_and(|&then| clock::now().0 < then as f64 + self.settings.period.0)
    }

    /// The note is made first, so a crash can cost a message but never repeat one.
    pub fn send(&mut self, user: &str, address: &str, text: &str) -> Result<Sent> {
        let before = self.written_at.insert(user.into(), clock::now().0 as u64);
        self.save()?;
        let cause = match self.hand_over(address, text) {
            Ok(()) => return Ok(Sent::Accepted),
            // It may have been sent all the same.
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                return Ok(Sent::Failed("sendmail did not finish".into()));
            }
            Err(error) => format!("{}: {error}", self.settings.sendmail.display()),
        };
        self.written_at.remove(user);
        self.written_at.extend(before.map(|then| (user.into(), then)));
        self.save().map(|()| Sent::Failed(cause))
    }

    fn save(&self) -> Result<()> {
        let file = &self.settings.sent_file;
        files::replace(file, &to_json(&self.written_at))
            .with_context(|| format!("no more is sent, since {} cannot note it", file.display()))
    }

    fn hand_over(&self, address: &str, text: &str) -> io::Result<()> {
        let mut command = Command::new(&self.settings.sendmail);
        // With `-i`, a line that is only a dot does not end the message.
        command.args(["-i", "--", address]).stdin(files::in_memory(text.as_bytes())?).stdout(Stdio::null());
        let mut sendmail = Background::start(&mut command)?;
        child::end_by(&mut sendmail.child, Deadline::after(SEND_TIME)).ok_or(ErrorKind::TimedOut)?;
        sendmail.outcome().unwrap_or(Ok(())).map_err(|failure| io::Error::other(failure.cause))
    }
}
