//! The one list of targets. Everything else about a target is in its own crate's description.

use eyot_target::Description;
#[cfg(feature = "wasm64")]
use eyot_wasm::wasm64;
use target_lexicon::Architecture;

use crate::error::{Error, Result};

/// A cargo feature, and a description that exists only with that feature.
macro_rules! gated {
    ($feature:literal, $backend:ident) => {{
        #[cfg(feature = $feature)]
        let description = Some(&$backend::DESCRIPTION);
        #[cfg(not(feature = $feature))]
        let description = None;
        ($feature, description)
    }};
}

/// Each target's cargo feature and description. The targets that Cranelift has a backend for always have a description,
/// since `Target::from_isa` needs no feature.
static TARGETS: &[(&str, Option<&Description>)] = &[
    ("x86_64", Some(&eyot_x64::DESCRIPTION)),
    ("aarch64", Some(&eyot_aarch64::DESCRIPTION)),
    gated!("armv7", eyot_arm),
    gated!("powerpc64le", eyot_ppc64),
    gated!("sparc64", eyot_sparc64),
    ("riscv64", Some(&eyot_riscv64::DESCRIPTION)),
    gated!("wasm32", eyot_wasm),
    gated!("wasm64", wasm64),
    gated!("nvptx64", eyot_nvptx),
    gated!("amdgcn", eyot_amdgpu),
    ("s390x", Some(&eyot_stock::targets::s390x::DESCRIPTION)),
    ("pulley", Some(&eyot_stock::targets::pulley::DESCRIPTION)),
];

pub(crate) fn descriptions() -> impl Iterator<Item = &'static Description> {
    TARGETS.iter().filter_map(|target| target.1)
}

pub(super) fn describe(architecture: Architecture) -> Result<&'static Description> {
    descriptions()
        .find(|description| (description.is_for)(architecture))
        .ok_or_else(|| unavailable(architecture))
}

/// The error for an architecture that this build has no backend for.
pub(super) fn unavailable(architecture: Architecture) -> Error {
    let is_its = |(feature, description): &&(&str, Option<&Description>)| match description {
        Some(description) => (description.is_for)(architecture),
        None => architecture.into_str() == *feature,
    };
    if let Some((feature, _)) = TARGETS.iter().find(is_its) {
        return Error::settings(format!("{architecture} needs the `{feature}` cargo feature of `eyot`"));
    }
    let names = TARGETS.iter().flat_map(|(feature, description)| {
        description.map_or(std::slice::from_ref(feature), |description| description.names)
    });
    let mut names: Vec<&str> = names.copied().collect();
    let last = names.pop().unwrap_or_default();
    Error::settings(format!(
        "there is no backend for {architecture}: the targets are {} and {last}",
        names.join(", ")
    ))
}
