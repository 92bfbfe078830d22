//! The process that drives the device. Its standard input is the shared file, and its standard output a socket.

use std::fs::File;
use std::io::{BufReader, stdin, stdout};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;

use anyhow::Result;

use super::driver::Context;
use super::{Reply, Request, send};
use crate::execute::gpu::Launch;

pub fn serve() -> ! {
    if let Err(error) = answer_requests() {
        eprintln!("the process that drives the GPU failed: {error:#}");
    }
    exit_at_once()
}

/// Skips the CUDA driver's exit handlers, which may wait for a launch that never ends.
#[expect(unsafe_code, reason = "stops code that is running")]
fn exit_at_once() -> ! {
    // SAFETY: the process has no output to flush.
    unsafe { libc::_exit(0) }
}

fn answer_requests() -> Result<()> {
    let file = File::from(stdin().as_fd().try_clone_to_owned()?);
    let socket = UnixStream::from(stdout().as_fd().try_clone_to_owned()?);
    let (mut reader, (sender, requests)) = (BufReader::new(socket.try_clone()?), mpsc::channel());
    // The socket closes however the parent exits. This thread notices that even during a launch.
    std::thread::spawn(move || {
        while rmp_serde::from_read(&mut reader).is_ok_and(|request: Request| sender.send(request).is_ok()) {}
        exit_at_once()
    });
    let mut context = Context::create();
    for request in requests {
        let reply = match &mut context {
            Ok(context) => answer(context, &file, request).map_err(|error| format!("{error:#}")),
            Err(error) => Err(format!("{error:#}")),
        };
        send(&socket, &reply.unwrap_or_else(Reply::Error))?;
    }
    Ok(())
}

fn answer(context: &mut Context, file: &File, request: Request) -> Result<Reply> {
    match request {
        Request::Share(extent) => context.share(extent.map(file)?).map(Reply::SharedAt),
        Request::Load(text) => context.load(text).map(|()| Reply::Done),
        Request::Launch { kernel, grid, block, shared_bytes, parameters } => {
            context.launch(kernel, Launch { grid, block, shared_bytes }, &parameters)?;
            Ok(context.wait().map_or_else(|error| Reply::LaunchFailed(error.to_string()), |()| Reply::Done))
        }
    }
}
