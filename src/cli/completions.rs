//! `kafsck completions`

use clap::Command;
use clap_complete::Shell;

use super::output::{Status, print};
use crate::error::Result;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(kafsck completions bash)
  kafsck completions zsh > ~/.zfunc/_kafsck
  kafsck completions fish > ~/.config/fish/completions/kafsck.fish")]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args, command: Command) -> Result<Status> {
    print(|out| out.write_all(&script(args.shell, command)))?;
    Ok(Status::Success)
}

/// In memory, because the generator panics at a closed pipe.
pub fn script(shell: Shell, mut command: Command) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "kafsck", &mut script);
    script
}
