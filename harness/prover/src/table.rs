//! The legality tables whose expansions are proved.

use anyhow::Result;
use eyot::internals::native_policy;
use eyot::target_lexicon::Architecture;
use eyot_checks::Subject;
use eyot_checks::targets::{COMPILE_ONLY, MINIMAL, TARGETS};
use eyot_harness::machines::MACHINES;
use eyot_ir::policy::StrayNans;
use eyot_legalize::{Extras, Minimal};

use crate::semantics::Nans;

/// Cranelift's optimizer is not what is being proved.
const LEVEL: &str = "opt_level=none";

/// The words of a configuration that only a backend or an emulator reads.
const BACKEND_WORDS: [&str; 4] = ["regalloc_", "qemu_cpu", "is_pic", "sign_return_address"];

pub struct Table {
    pub name: String,
    pub subject: Subject,
}

impl Table {
    /// Each configuration that is tested or has a page of actions, and the minimal tables.
    pub fn all() -> Result<Vec<Self>> {
        let pages = MACHINES.iter().flat_map(|machine| machine.action_pages).map(|&(_, line)| line);
        let mut lines: Vec<String> = Vec::new();
        for line in pages.chain(TARGETS.iter().copied()).chain(COMPILE_ONLY.iter().copied()) {
            let words =
                line.split(' ').filter(|word| !BACKEND_WORDS.iter().any(|start| word.starts_with(start)));
            let line = words.collect::<Vec<_>>().join(" ");
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
        let bare = MINIMAL.into_iter().filter(|table| table.extras == Extras::None);
        let dividing = bare.step_by(2).map(|table| Minimal { extras: Extras::Divider, ..table });
        let minimal = MINIMAL.into_iter().chain(dividing).map(|table| Subject::minimal(table, LEVEL));
        let subjects = lines.iter().map(|line| Subject::compiled(&format!("{line} {LEVEL}"))).chain(minimal);
        let named = |subject: Subject| Self {
            name: subject.name().replace(LEVEL, "").trim_end().to_owned(),
            subject,
        };
        subjects.map(|subject| subject.map(named)).collect()
    }

    /// Whether every NaN result must be the positive canonical one.
    pub fn canonicalizes(&self) -> bool {
        self.subject.model().nans == eyot_reference::Nans::Canonical
    }

    /// The NaNs that the table's legal operations give.
    pub fn nans(&self) -> Nans<'_> {
        let Some(target) = self.subject.compiles_for() else { return Nans::Any };
        match native_policy(target) {
            // Cranelift canonicalizes after Eyot has legalized.
            None if self.canonicalizes() => Nans::Least,
            Some(policy) if policy.stray_nans() != StrayNans::None => {
                // SPARC propagates an operand's NaN, while PTX replaces it.
                let only_if_invalid = target.triple().architecture == Architecture::Sparc64;
                Nans::Strays { policy, only_if_invalid }
            }
            _ => Nans::Any,
        }
    }

    /// Whether one function means the same under both tables.
    pub fn runs_like(&self, other: &Self) -> bool {
        self.subject.model() == other.subject.model()
            && matches!((self.nans(), other.nans()), (Nans::Any, Nans::Any) | (Nans::Least, Nans::Least))
    }
}
