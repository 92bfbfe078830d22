//! Builds C programs to Wasm, from the sources that their `-sys` crates carry.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use eyot_benches::build;

pub struct Program {
    /// The program's `main` is in the C file of this name.
    pub name: &'static str,
    package: &'static str,
    /// The package's folder with the program's header, and the C files in it. A subfolder stands for all its C files.
    root: &'static str,
    sources: &'static str,
    defines: &'static str,
}

pub const PROGRAMS: [Program; 4] = [
    Program {
        name: "zstd",
        package: "zstd-sys",
        root: "zstd/lib",
        sources: "common compress decompress",
        defines: "",
    },
    Program {
        name: "sqlite",
        package: "libsqlite3-sys",
        root: "sqlite3",
        sources: "sqlite3.c",
        defines: "-DSQLITE_OS_OTHER -DSQLITE_THREADSAFE=0 -DSQLITE_TEMP_STORE=3",
    },
    Program {
        name: "zlib",
        package: "libz-sys",
        root: "src/zlib",
        sources: "adler32.c compress.c crc32.c deflate.c inffast.c inflate.c inftrees.c trees.c uncompr.c zutil.c",
        defines: "",
    },
    Program {
        name: "bzip2",
        package: "bzip2-sys",
        root: "bzip2-1.0.8",
        sources: "blocksort.c bzlib.c compress.c crctable.c decompress.c huffman.c randtable.c",
        defines: "-DBZ_NO_STDIO",
    },
];

fn own(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("programs/sources").join(name)
}

fn folder_of(package: &str) -> Result<PathBuf> {
    let mut command = Command::new(env!("CARGO"));
    command.args(["metadata", "--format-version=1", "--manifest-path"]).arg(own("Cargo.toml"));
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "cannot download the programs' sources");
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let found =
        metadata["packages"].as_array().and_then(|all| all.iter().find(|found| found["name"] == package));
    let manifest =
        found.and_then(|found| found["manifest_path"].as_str()).with_context(|| format!("no {package}"))?;
    Ok(Path::new(manifest).with_file_name(""))
}

impl Program {
    /// Builds the program's Wasm module, which is cached in the target folder.
    pub fn wasm(&self) -> Result<Vec<u8>> {
        let (main, output) =
            (own(self.name).with_extension("c"), Path::new(env!("CARGO_TARGET_TMPDIR")).join(self.name));
        let output = output.with_extension("wasm");
        let changed = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
        if [main.clone(), own("corpus.h"), own("Cargo.lock")]
            .iter()
            .any(|input| changed(input) > changed(&output))
        {
            let root = folder_of(self.package)?.join(self.root);
            let mut inputs = vec!["-I".into(), root.clone(), main];
            for source in self.sources.split(' ').map(|source| root.join(source)) {
                match source.is_dir() {
                    true => inputs.extend(
                        fs::read_dir(source)?
                            .flatten()
                            .map(|entry| entry.path())
                            .filter(|path| path.extension() == Some("c".as_ref())),
                    ),
                    false => inputs.push(source),
                }
            }
            inputs[3..].sort();
            let options = "-O2 -msimd128 -Wno-deprecated -Wl,-z,stack-size=1048576";
            build(&format!("clang-22 --target=wasm32-wasi {options} {}", self.defines), &inputs, &output)?;
        }
        Ok(fs::read(output)?)
    }
}
