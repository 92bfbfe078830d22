//! Where a command writes its output.

use std::io::IsTerminal;
use std::path::Path;

use anyhow::{Result, ensure};
use eyot_harness::output::{check_is_not_input, replace_file};

pub enum Output<'a> {
    Standard,
    File(&'a Path),
}

impl<'a> Output<'a> {
    /// The destination that `-o` names. Fails if that is the input file.
    pub fn new(name: Option<&'a Path>, input: &Path) -> Result<Self> {
        let Some(path) = name.filter(|name| name.as_os_str() != "-") else { return Ok(Self::Standard) };
        check_is_not_input(path, input)?;
        Ok(Self::File(path))
    }

    /// Fails if binary output would go to a terminal. `product` names the output in the message.
    pub fn check_takes_binary(&self, product: &str) -> Result<()> {
        let is_terminal = matches!(self, Self::Standard) && std::io::stdout().is_terminal();
        ensure!(!is_terminal, "{product} is not text: name a file for it with -o, or redirect the output");
        Ok(())
    }

    pub fn write(&self, contents: &[u8]) -> Result<()> {
        match self {
            Self::Standard => crate::print(contents),
            Self::File(path) => replace_file(path, contents),
        }
    }
}
