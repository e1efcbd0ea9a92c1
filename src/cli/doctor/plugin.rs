//! The checks of the plugstack line, the installed files, and slurmd's restart.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use elf::ElfBytes;
use elf::endian::NativeEndian;

use super::LONGEST_WAIT;
use crate::node::{EPILOG, NOT_BY_HAND, helper_beside};
use crate::render::Check;
use crate::settings::PluginLine;
use crate::slurm::site::{Release, Site, SiteNode};
use crate::sys::child::{self, Background};
use crate::sys::clock::Deadline;
use crate::sys::own_program::SAMPLER;
use crate::words::list;

const INSTALL: &str = "Install slurm-rightsize on this host, or correct the path on the line.";

pub fn line(file: Option<&Path>, lines: &[PluginLine]) -> Check {
    let Some(file) = file else {
        return Check::broken(
            "No slurm.conf was found on this host",
            "Set SLURM_CONF, or run this on a compute node.",
        );
    };
    match lines {
        [] => Check::broken(
            format!("{} does not load the plugin", file.display()),
            format!("Add this line, and restart slurmd: optional {}", beside_this_program().display()),
        ),
        [line] if line.is_required => Check::broken(
            format!(
                "{} says `required`, so a plugin that cannot load would stop all jobs",
                line.file.display()
            ),
            "Write `optional`.",
        ),
        [line] => Check::Fine(format!("{} loads {}", line.file.display(), line.plugin.display())),
        _ => Check::broken(
            format!(
                "The plugin is named more than once, in {}",
                list(lines.iter().map(|line| line.file.display()))
            ),
            "Keep one line.",
        ),
    }
}

fn beside_this_program() -> PathBuf {
    let program = env::current_exe().unwrap_or_default();
    let prefix = program.ancestors().nth(2).unwrap_or(Path::new("/usr/local"));
    let found = ["lib", "lib64"]
        .map(|folder| prefix.join(folder).join("slurm/spank_rightsize.so"))
        .into_iter()
        .find(|path| path.exists());
    found.unwrap_or_else(|| "/usr/local/lib/slurm/spank_rightsize.so".into())
}

pub fn files(line: &PluginLine, site: Option<&Site>, slurm: Option<Release>) -> Check {
    // Slurm looks for a relative name in its PluginDir.
    let folders = site.map_or("", |site| site.value("PluginDir")).split(':');
    let plugin = folders
        .map(|folder| Path::new(folder).join(&line.plugin))
        .find(|path| path.exists())
        .unwrap_or_else(|| line.plugin.clone());
    let built = match fs::read(&plugin).map(|bytes| built_for(&bytes)) {
        Ok(Some(release)) => release,
        Ok(None) => {
            return Check::broken(
                format!("{} is not a SPANK plugin for this machine", plugin.display()),
                INSTALL,
            );
        }
        Err(error) => return Check::broken(format!("{}: {error}", plugin.display()), INSTALL),
    };
    if let Some(slurm) = slurm.filter(|&slurm| slurm != built) {
        return Check::broken(
            format!("It was built for Slurm {built}, so this host's {slurm} does not load it"),
            format!("Build it against {slurm}, install it, and restart slurmd."),
        );
    }
    let plugin = plugin.canonicalize().unwrap_or(plugin);
    for name in [SAMPLER, EPILOG] {
        let helper = match helper_beside(&plugin, name) {
            Ok(helper) => helper,
            Err(error) => {
                return Check::broken(error.to_string(), "Leave it where it was installed, and link to it.");
            }
        };
        match helper.metadata() {
            Ok(status) if status.mode() & 0o100 == 0 => {
                return Check::broken(format!("{} is not executable", helper.display()), INSTALL);
            }
            Ok(status) if status.uid() != 0 || status.mode() & 0o002 != 0 => {
                return Check::broken(
                    format!("{} runs as root, but another user can change it", helper.display()),
                    "Give it to root, with mode 755.",
                );
            }
            Ok(_) => {}
            Err(error) => return Check::broken(format!("{}: {error}", helper.display()), INSTALL),
        }
        if let Err(error) = try_to_start(&helper) {
            return Check::broken(format!("{} does not run: {error}", helper.display()), INSTALL);
        }
    }
    Check::Fine(format!("Built for Slurm {built}, with both helpers in place"))
}

/// A helper that is run by hand only says so, which shows that it is whole and finds its libraries.
fn try_to_start(helper: &Path) -> io::Result<()> {
    let mut command = Command::new(helper);
    command.env_remove("SLURM_SCRIPT_CONTEXT").stdin(Stdio::null()).stdout(Stdio::null());
    let mut started = Background::start(&mut command)?;
    let status =
        child::end_by(&mut started.child, Deadline::after(LONGEST_WAIT)).ok_or(io::ErrorKind::TimedOut)?;
    match started.last_words() {
        Some(words) if words.contains(NOT_BY_HAND) => Ok(()),
        words => Err(io::Error::other(words.unwrap_or_else(|| status.to_string()))),
    }
}

/// Reads the `plugin_version` symbol. Loading the plugin would need Slurm's own symbols.
fn built_for(library: &[u8]) -> Option<Release> {
    let file = ElfBytes::<NativeEndian>::minimal_parse(library).ok()?;
    let (symbols, names) = file.dynamic_symbol_table().ok()??;
    let symbol = symbols
        .iter()
        .find(|symbol| names.get(symbol.st_name as usize).is_ok_and(|name| name == "plugin_version"))?;
    let section = file.section_headers()?.get(symbol.st_shndx.into()).ok()?;
    let value =
        file.section_data(&section).ok()?.0.get(symbol.st_value.checked_sub(section.sh_addr)? as usize..)?;
    Some(Release::of_number(u32::from_ne_bytes(*value.first_chunk()?)))
}

/// slurmd looks for the epilogue's hook only as it starts.
pub fn restarted(line: &PluginLine, site: &Site, here: Option<&SiteNode>) -> Check {
    let changed = [line.file.metadata(), line.file.symlink_metadata()]
        .into_iter()
        .flatten()
        .map(|status| status.mtime())
        .max();
    let is_older =
        |node: &&SiteNode| node.slurmd_started.is_some_and(|started| Some(started.0 as i64) < changed);
    let mend = "If the plugin's line is new since then, jobs get no summary until you restart slurmd. Running jobs carry on.";
    let older: Vec<_> = site.nodes.iter().filter(is_older).map(|node| &node.name).collect();
    match here {
        Some(node) if is_older(&node) => {
            Check::broken(format!("It started before {} last changed", line.file.display()), mend)
        }
        Some(SiteNode { slurmd_started: None, .. }) => {
            Check::broken("It has not registered with the controller", "Start it.")
        }
        Some(_) => Check::Fine("Started after the line was added".into()),
        None if older.is_empty() => {
            Check::Fine("On every node, started after the line was added here".into())
        }
        // This host's copy of the file may simply have been written later.
        None => Check::Note(format!(
            "On {}, it started before this host's {} last changed. {mend}",
            list(older),
            line.file.display()
        )),
    }
}
