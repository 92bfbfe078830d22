//! The flags that Eyot adds to those of one of Cranelift's backends.

use cranelift_codegen::settings::{Configurable, SetError};
use eyot_target::AddedFlag;

use super::architecture::parse_switch;

/// Each flag, and the feature that stands for its value unless that is the default.
pub(super) struct AddedFlags(Vec<(&'static AddedFlag, Option<&'static str>)>);

impl AddedFlags {
    pub fn new(flags: &'static [AddedFlag]) -> Self {
        Self(flags.iter().map(|flag| (flag, None)).collect())
    }

    pub fn features(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().filter_map(|flag| flag.1)
    }

    fn find(&mut self, name: &str) -> Result<&mut (&'static AddedFlag, Option<&'static str>), SetError> {
        self.0.iter_mut().find(|flag| flag.0.name == name).ok_or_else(|| SetError::BadName(name.to_owned()))
    }
}

impl Configurable for AddedFlags {
    fn set(&mut self, name: &str, value: &str) -> Result<(), SetError> {
        let (flag, feature) = self.find(name)?;
        if flag.words.is_empty() {
            let is_on = parse_switch(value).ok_or_else(|| SetError::BadValue("bool".to_owned()))?;
            *feature = is_on.then_some(flag.name);
            return Ok(());
        }
        let values: Vec<_> = flag.words.iter().map(|word| &word[name.len() + 1..]).collect();
        let index = values.iter().position(|&own| own == value);
        let index = index.ok_or_else(|| SetError::BadValue(format!("any among {}", values.join(", "))))?;
        *feature = (index > 0).then_some(flag.words[index]);
        Ok(())
    }

    fn enable(&mut self, name: &str) -> Result<(), SetError> {
        if self.find(name)?.0.words.is_empty() { self.set(name, "on") } else { Err(SetError::BadType) }
    }
}
