//! The man pages and shell completions, made from the command line's own definition.

use std::path::Path;
use std::{fs, io};

use clap::CommandFactory;
use clap_complete::Shell;

use super::arguments::Arguments;

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions"),
    (Shell::Zsh, "zsh/site-functions"),
    (Shell::Fish, "fish/vendor_completions.d"),
];

pub fn write(share: &Path) -> io::Result<()> {
    let folder = |name: &str| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    clap_mangen::generate_to(Arguments::command(), folder("man/man1")?)?;
    for (shell, name) in COMPLETIONS {
        let written =
            clap_complete::generate_to(shell, &mut Arguments::command(), "rightsize", folder(name)?)?;
        if shell == Shell::Bash {
            // Older releases of bash-completion look only for the command's own name.
            fs::rename(&written, written.with_extension(""))?;
        }
    }
    Ok(())
}
