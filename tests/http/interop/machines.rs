//! A crew across machines, with both ends on loopback.

use std::path::Path;

use serde_json::json;

use super::sdks::typescript;
use super::{MANUAL, Stage, run};
use crate::client::Rig;
use crate::support::*;

/// The ssh server, and a client that forwards a port to `/mcp` and `forwarded.sock` to the socket.
fn tunnel(rig: &Rig, port: u16) -> [Running; 2] {
    let (fx, ssh_port) = (&rig.fx, free_port());
    for key in ["host_key", "user_key"] {
        run(fx.program(system("ssh-keygen")).args(["-q", "-t", "ed25519", "-N", "", "-f", key])).ok();
    }
    let host_key = std::fs::read_to_string(fx.path("host_key.pub")).unwrap();
    write_file(&fx.path("known_hosts"), format!("[127.0.0.1]:{ssh_port} {host_key}"));
    let options = |options: &[&str]| options.iter().map(|option| format!("-o{option}")).collect::<Vec<_>>();

    // As root it needs this folder, which Debian leaves to the service to make.
    if cfg!(target_os = "linux") && nix::unistd::geteuid().is_root() {
        std::fs::create_dir_all("/run/sshd").unwrap();
    }
    let mut sshd = fx.program(system("sshd"));
    sshd.args(["-De", "-f", "/dev/null", "-h"]).arg(fx.path("host_key")).args(options(&[
        &format!("ListenAddress=127.0.0.1:{ssh_port}"),
        &format!("AuthorizedKeysFile={}", fx.path("user_key.pub").display()),
        "AuthenticationMethods=publickey",
        // The key lies under the temporary folder, which everyone can write to.
        "StrictModes=no",
        "PidFile=none",
    ]));
    let sshd = listening(&mut sshd, ssh_port);

    let mut ssh = fx.program(system("ssh"));
    ssh.args(["-N", "-F", "/dev/null", "-i", "user_key", "-p", &ssh_port.to_string()]);
    ssh.args(options(&["BatchMode=yes", "IdentitiesOnly=yes", "UserKnownHostsFile=known_hosts"]));
    ssh.arg(format!("-L{}:{}", fx.path("forwarded.sock").display(), fx.socket_path().display()));
    [listening(ssh.args([&format!("-L{port}:{}", rig.served.address()), "127.0.0.1"]), port), sshd]
}

#[test]
#[ignore = "needs sshd: run `just interop`"]
fn through_an_ssh_tunnel() {
    let (stage, port) = (Stage::new(), free_port());
    let _tunnel = tunnel(&stage.rig, port);
    let config = stage.configure("mcp.json", &["--url", &format!("http://127.0.0.1:{port}")]);
    for mode in ["legacy", "auto"] {
        stage.hand_off(|| run(&mut typescript(&stage, &config, mode)).ok());
    }

    let fx = &stage.rig.fx;
    let env = json!({"CREWLINE_TOKEN": fx.new_token("remote"), "CREWLINE_SOCKET": fx.path("forwarded.sock")});
    write_file(&config, json!({"mcpServers": {"crewline": {"command": shim_bin(), "env": env}}}).to_string());
    stage.hand_off(|| run(&mut typescript(&stage, &config, "auto")).ok());
}

#[test]
#[ignore = "needs nginx: run `just interop`"]
fn behind_nginx_with_tls_as_the_manual_sets_it_up() {
    let stage = Stage::new();
    let (fx, port) = (&stage.rig.fx, free_port());
    let request = "req -x509 -newkey rsa:2048 -nodes -days 1 -keyout crew.key -out crew.pem -subj /CN=localhost";
    run(fx.program(system("openssl")).args(request.split(' ')).args(["-addext", "subjectAltName=IP:127.0.0.1"])).ok();
    let server = MANUAL.split("```nginx").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let server = server
        .replace("listen 443", &format!("listen 127.0.0.1:{port}"))
        .replace("/etc/ssl/crewline/", "")
        .replace("127.0.0.1:8787", stage.rig.served.address());
    let _nginx = nginx(fx, port, &server);

    let config = stage.configure("mcp.json", &["--url", &format!("https://127.0.0.1:{port}")]);
    let client =
        |mode: &str, trusted: &Path| run(typescript(&stage, &config, mode).env("NODE_EXTRA_CA_CERTS", trusted));
    assert_says(&client("legacy", Path::new("")).failed(), &["self-signed certificate"]);
    for mode in ["legacy", "auto"] {
        stage.hand_off(|| client(mode, &fx.path("crew.pem")).ok());
    }
}
