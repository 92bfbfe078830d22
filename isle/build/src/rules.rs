//! Turns a crate's `.isle` files, with the preludes that they need, into Rust.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context, Result, anyhow};
use cranelift_isle::ast::Def;
use cranelift_isle::codegen::CodegenOptions;
use cranelift_isle::error::Errors;
use cranelift_isle::files::Files;
use cranelift_isle::{compile, lexer, parser};

use crate::alternatives;
use crate::table::Table;

/// What a rule set is for, which decides the terms that it can use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// States what a target does with an opcode at a type. It sees no instructions.
    Legality,
    /// Matches and builds values of the working IR.
    Rewrite,
    /// Matches instructions of the working IR, to select machine instructions for them.
    Select,
}

macro_rules! prelude {
    ($name:literal) => {
        (concat!("build/prelude/", $name).to_owned(), include_str!(concat!("../prelude/", $name)).to_owned())
    };
}

/// A builder that collects ISLE sources and compiles them to one Rust module.
pub struct Rules {
    dialect: Dialect,
    sources: Vec<(String, String)>,
}

impl Rules {
    /// Starts a rule set that holds the dialect's preludes.
    pub fn new(dialect: Dialect) -> Result<Self> {
        let mut sources = vec![prelude!("types.isle"), ("type constants".to_owned(), type_constants())];
        let clif = match dialect {
            Dialect::Legality => {
                sources.extend([prelude!("actions.isle"), prelude!("legality.isle")]);
                "clif_lower.isle"
            }
            Dialect::Rewrite => {
                sources.extend([prelude!("actions.isle"), prelude!("values.isle"), prelude!("rewrite.isle")]);
                "clif_opt.isle"
            }
            Dialect::Select => {
                sources.extend([prelude!("values.isle"), prelude!("select.isle")]);
                "clif_lower.isle"
            }
        };
        let generated = generate_clif_terms()?;
        for name in [clif, "numerics.isle"] {
            sources.push((name.to_owned(), fs::read_to_string(generated.join(name))?));
        }
        Ok(Self { dialect, sources })
    }

    /// Adds ISLE text that was generated, or that comes from another crate.
    pub fn text(mut self, name: &str, text: &str) -> Self {
        self.sources.push((name.to_owned(), text.to_owned()));
        self
    }

    /// Adds a rule file, or each `.isle` file directly in a directory. The path is relative to the package.
    pub fn path(self, path: &str) -> Result<Self> {
        self.path_in(Path::new(&env::var("CARGO_MANIFEST_DIR")?), path)
    }

    /// As [`path`](Self::path), in a dependency that has called [`share_rules`].
    pub fn shared_paths(self, package: &str, paths: &[&str]) -> Result<Self> {
        let root = shared_root(package)?;
        paths.iter().try_fold(self, |rules, path| rules.path_in(&root, path))
    }

    /// Errors and the coverage report name a file from its package's directory, as in `x64/rules/legality.isle`.
    fn path_in(mut self, root: &Path, path: &str) -> Result<Self> {
        let mut files = vec![root.join(path)];
        println!("cargo::rerun-if-changed={}", files[0].display());
        if files[0].is_dir() {
            files = fs::read_dir(&files[0])?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
            files.retain(|file| file.extension().is_some_and(|extension| extension == "isle"));
            files.sort();
        }
        for file in files {
            let text =
                fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
            let name = file.strip_prefix(root.parent().context("a package is in a directory")?)?;
            self.sources.push((name.display().to_string(), text));
        }
        Ok(self)
    }

    /// Adds the machine kit's prelude, without the rules for branches and flags.
    pub fn kit(mut self) -> Self {
        self.sources.extend([
            prelude!("machine/core.isle"),
            prelude!("machine/atomics.isle"),
            prelude!("machine/lanes.isle"),
            prelude!("machine/symbols.isle"),
        ]);
        self
    }

    /// Adds the machine kit's whole prelude, and then these [`tables`](Self::tables).
    pub fn instructions(mut self, names: &[&str]) -> Result<Self> {
        self.sources.push(prelude!("machine/conditions.isle"));
        self.branches().kit().tables(names)
    }

    /// Adds the kit's rules for conditional branches and traps.
    pub fn branches(mut self) -> Self {
        self.sources.push(prelude!("machine/branches.isle"));
        self
    }

    /// Adds the kit's rules for a machine that has vectors and a double-word compare-and-swap.
    pub fn wide_operations(mut self) -> Self {
        self.sources.extend([
            prelude!("machine/reductions.isle"),
            prelude!("machine/lane_idioms.isle"),
            prelude!("machine/pair_atomics.isle"),
        ]);
        self
    }

    /// Adds the kit's rules for a machine that has dot products of bytes.
    pub fn dot_products(mut self) -> Self {
        self.sources.push(prelude!("machine/dot_products.isle"));
        self
    }

    /// Adds the terms that the GPU backends share.
    pub fn gpu(mut self) -> Self {
        self.sources.extend([prelude!("gpu.isle"), prelude!("gpu_dot_products.isle")]);
        self
    }

    /// Adds a constructor for each instruction in the files `instructions/NAME.table`, read in this order. Their Rust
    /// side goes to `table.rs` in cargo's `OUT_DIR`.
    pub fn tables(self, names: &[&str]) -> Result<Self> {
        let mut table = Table::default();
        for name in names {
            let path = &format!("instructions/{name}.table");
            println!("cargo::rerun-if-changed={path}");
            table.read(path, &fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?)?;
        }
        fs::write(out_dir()?.join("table.rs"), table.rust())?;
        Ok(self.text("instruction table", &table.isle()))
    }

    /// Adds a backend's own `rules/select`, and compiles the rules to `select.rs`.
    pub fn compile_selection(self) -> Result<()> {
        self.path("rules/select")?.compile("select.rs")
    }

    /// Compiles the rules to `output` in cargo's `OUT_DIR`, for `eyot_ir::include_rules!`.
    pub fn compile(self, output: &str) -> Result<()> {
        let files = Arc::new(Files::from_names_and_contents(self.sources));
        let mut definitions = Vec::new();
        for (index, text) in files.file_texts.iter().enumerate() {
            let mut parsed = lexer::Lexer::new(index, text)
                .and_then(parser::parse)
                .map_err(|error| anyhow!("{}", Errors::new(vec![error], files.clone())))?;
            if self.dialect == Dialect::Legality && files.file_names[index] == "clif_lower.isle" {
                parsed.retain(|definition| {
                    matches!(definition, Def::Type(ty) if ["Opcode", "IntCC", "FloatCC", "AtomicRmwOp"].contains(&&*ty.name.0))
                });
            }
            definitions.append(&mut parsed);
        }
        let options = CodegenOptions { exclude_global_allow_pragmas: true, ..CodegenOptions::default() };
        let code = compile::compile(files, &alternatives::expand(definitions), &options)
            .map_err(|errors| anyhow!("{errors}"))?;
        Ok(fs::write(out_dir()?.join(output), report_firings(&without_repeated_methods(&code)))?)
    }
}

/// Compiles a backend's `rules/legality.isle` to `legality.rs`, after the file of that name in each `shared` package.
pub fn compile_legality(shared: &[&str]) -> Result<()> {
    let path = "rules/legality.isle";
    let add = |rules: Rules, package: &&str| rules.shared_paths(package, &[path]);
    shared.iter().try_fold(Rules::new(Dialect::Legality)?, add)?.path(path)?.compile("legality.rs")
}

/// Lets the build scripts of dependants read this package's rules. Its manifest has `links` set to its name.
pub fn share_rules() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=root={}", env::var("CARGO_MANIFEST_DIR")?);
    Ok(())
}

fn shared_root(package: &str) -> Result<PathBuf> {
    let variable = format!("DEP_{}_ROOT", package.to_uppercase().replace('-', "_"));
    Ok(env::var_os(variable).with_context(|| format!("{package} shares no rules"))?.into())
}

/// Lets several extern terms share one method of the `Context` trait, which ISLE would declare once for each.
fn without_repeated_methods(code: &str) -> String {
    let mut methods = HashSet::new();
    let is_new = |line: &&str| {
        let declaration = line.strip_prefix("    fn ").filter(|rest| rest.trim_end().ends_with(';'));
        declaration
            .and_then(|rest| rest.split_once('('))
            .is_none_or(|(name, _)| methods.insert(name.to_owned()))
    };
    code.split_inclusive('\n').filter(is_new).collect()
}

/// Turns the comment with which ISLE marks the end of each rule into a call, for the rule coverage report.
fn report_firings(code: &str) -> String {
    let report = |line: &str| {
        let (file, number) =
            line.trim_start().strip_prefix("// Rule at ")?.strip_suffix('.')?.split_once(" line ")?;
        // ISLE counts these lines from zero.
        let number = number.parse::<usize>().ok()? + 1;
        Some(format!("eyot_ir::rule_fired!({:?});\n", format!("{file}:{number}")))
    };
    code.split_inclusive('\n')
        .map(|line| report(line.trim_end()).unwrap_or_else(|| line.to_owned()))
        .collect()
}

/// Writes `isle_numerics.rs`, the Rust side of the arithmetic terms, to cargo's `OUT_DIR`.
pub fn write_numerics() -> Result<()> {
    let name = Path::new("isle_numerics.rs");
    fs::copy(generate_clif_terms()?.join(name), out_dir()?.join(name))?;
    Ok(())
}

fn out_dir() -> Result<PathBuf> {
    Ok(env::var_os("OUT_DIR").context("rules are compiled from a build script")?.into())
}

fn generate_clif_terms() -> Result<PathBuf> {
    let directory = out_dir()?.join("clif");
    fs::create_dir_all(&directory)?;
    cranelift_codegen_meta::generate_isle(&directory).map_err(|error| anyhow!("{error}"))?;
    Ok(directory)
}

/// Declares `$I8`, `$F16X4` and so on, for each type that Cranelift has a constant for.
fn type_constants() -> String {
    let mut text = String::new();
    for (kind, widths) in [("I", &[8, 16, 32, 64, 128][..]), ("F", &[16, 32, 64, 128])] {
        for bits in widths {
            text += &format!("(extern const ${kind}{bits} Type)\n");
            for lanes in [2, 4, 8, 16, 32, 64].into_iter().filter(|lanes| lanes * bits <= 512) {
                text += &format!("(extern const ${kind}{bits}X{lanes} Type)\n");
            }
        }
    }
    text
}
