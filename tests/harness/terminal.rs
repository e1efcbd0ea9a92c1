//! A real terminal, tmux's, with a user's shell on the cluster's login host in it.

use std::process::Command;

use tempfile::TempDir;

use super::{Cluster, eventually};

/// The folder holds the socket of a tmux server of its own.
pub struct Terminal(TempDir);

impl Terminal {
    pub fn open(cluster: &Cluster, user: &str, rows: u32) -> Self {
        let terminal = Self(tempfile::tempdir().unwrap());
        let shell = cluster.command(&["as-user", user], "TERM=screen PS1='$ ' exec bash --norc +m");
        // Without --foreground, timeout would take the shell out of the terminal's process group.
        let words = shell.get_args().map(|word| word.to_str().unwrap());
        let start = ["new-session", "-d", "-x", "80", "-y", &rows.to_string(), "timeout", "--foreground"];
        terminal.tmux(&start.into_iter().chain(words).collect::<Vec<_>>());
        terminal.wait_for("$");
        terminal
    }

    fn server(&self) -> Command {
        let mut tmux = Command::new("timeout");
        tmux.args(["30", "tmux", "-f", "/dev/null", "-S"]).arg(self.0.path().join("socket"));
        tmux
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        let output = self.server().args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Text, or the names of keys.
    pub fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    pub fn wait_for(&self, text: &str) -> String {
        eventually(text, || Some(self.screen()).filter(|screen| screen.contains(text)))
    }

    pub fn is_as_a_shell_left_it(&self) -> bool {
        self.tmux(&["display-message", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}"]) == "0 1 1\n"
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let screen = self.server().args(["capture-pane", "-p"]).output();
            eprintln!("{}", String::from_utf8_lossy(&screen.map(|output| output.stdout).unwrap_or_default()));
        }
        let _ = self.server().arg("kill-server").status();
    }
}
