//! Finds the plugin's line in `plugstack.conf`, for the programs that Slurm does not hand it to.

use std::env;
use std::path::{Path, PathBuf};

use crate::text::read_small;

const MAX_INCLUDE_DEPTH: u32 = 8;

/// The words after the plugin's path. `None` if the plugin is not configured on this host.
pub fn plugin_arguments() -> Option<Vec<String>> {
    let usual = [
        "/etc/slurm/slurm.conf",
        "/run/slurm/conf/slurm.conf",
        "/etc/slurm-llnl/slurm.conf",
        "/usr/local/etc/slurm.conf",
    ];
    let mut candidates =
        env::var_os("SLURM_CONF").map(PathBuf::from).into_iter().chain(usual.map(PathBuf::from));
    let slurm_conf = candidates.find(|path| path.is_file())?;
    let configured = read_small(&slurm_conf).ok()?.lines().find_map(|line| {
        let (key, value) = line.split('#').next()?.split_once('=')?;
        key.trim().eq_ignore_ascii_case("PlugStackConfig").then(|| value.trim().to_owned())
    });
    search(&slurm_conf.parent()?.join(configured.as_deref().unwrap_or("plugstack.conf")), 0)
}

fn search(file: &Path, depth: u32) -> Option<Vec<String>> {
    read_small(file).ok()?.lines().find_map(|line| {
        let mut words = line.split('#').next()?.split_whitespace();
        let (kind, path) = (words.next()?, words.next()?);
        if kind == "include" && depth < MAX_INCLUDE_DEPTH {
            let included = glob::glob(file.parent()?.join(path).to_str()?).ok()?;
            return included.flatten().find_map(|file| search(&file, depth + 1));
        }
        path.ends_with("spank_rightsize.so").then(|| words.map(str::to_owned).collect())
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn follows_includes_and_skips_comments() {
        let directory = tempfile::tempdir().unwrap();
        let path = |name: &str| directory.path().join(name);
        fs::write(
            path("plugstack.conf"),
            "#optional spank_rightsize.so a=1\nrequired other.so b=2\ninclude *.d\n",
        )
        .unwrap();
        fs::write(path("ours.d"), "optional /x/spank_rightsize.so  store_dir=none # why\r\n").unwrap();
        assert_eq!(search(&path("plugstack.conf"), 0).unwrap(), ["store_dir=none"]);
    }
}
