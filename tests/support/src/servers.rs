//! The system's own servers, started on loopback.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use crate::*;

/// The path of a program that the machine must have.
pub fn system(program: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    let mut candidates = std::env::split_paths(&path).chain(["/usr/sbin".into()]).map(|folder| folder.join(program));
    candidates.find(|path| path.is_file()).unwrap_or_else(|| panic!("this test needs {program}; install it"))
}

/// For a program that cannot be given port 0.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[track_caller]
pub fn listening(command: &mut Command, port: u16) -> Running {
    let server = Running::start(command);
    let up = within(PATIENCE, || TcpStream::connect(("127.0.0.1", port)).is_ok());
    assert!(up.is_some(), "{:?} never listened: {}", command.get_program(), server.stderr());
    server
}

/// One process, which serves this `server` block.
#[track_caller]
pub fn nginx(fx: &Fixture, port: u16, server: &str) -> Running {
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
    let http = format!("access_log off; {}\n{server}", temporary.concat());
    write_file(
        &fx.path("nginx.conf"),
        format!("daemon off; master_process off; pid nginx.pid; events {{}} http {{ {http} }}"),
    );
    listening(fx.program(system("nginx")).args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(fx.path("")), port)
}
