//! Downloads and the cache, against a server on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{env, fs, io, thread};

use samebits_examples::hub::{Hub, HubFile};
use tempfile::TempDir;

use super::assert_fails_with;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
/// The hash is FIPS 180's example, that of "abc".
const FILE: HubFile = HubFile {
    repository: "owner/net",
    commit: COMMIT,
    name: "file",
    sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
};
const TOKEN: &str = "made-up-token";
const IN_CHILD: &str = "SAMEBITS_HUB_CHILD";

/// Runs `body` in a process of its own, with only `variables` set and an empty home as its working
/// folder. The client would otherwise find the user's token and proxy.
fn isolated(variables: &[(&str, &str)], body: impl FnOnce()) {
    if env::var_os(IN_CHILD).is_some() {
        return body();
    }
    let home = TempDir::new().unwrap();
    let needed = ["PATH", "LD_LIBRARY_PATH", "SSL_CERT_DIR", "SSL_CERT_FILE", "SYSTEMROOT"];
    let child = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
        .env_clear()
        .envs(needed.iter().filter_map(|name| Some((name, env::var_os(name)?))))
        .envs([IN_CHILD, "HOME", "TMP"].map(|name| (name, home.path())))
        .envs(variables.iter().copied())
        .current_dir(&home)
        .output()
        .unwrap();
    let [out, error] = [&child.stdout, &child.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(child.status.success() && out.contains(" 1 passed"), "{out}{error}");
}

/// Answers a request, given its first line.
type Server = fn(&str, &mut TcpStream) -> io::Result<()>;

fn reply(stream: &mut TcpStream, status: &str, headers: &str, length: usize) -> io::Result<()> {
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n");
    stream.write_all(format!("{head}{headers}\r\n").as_bytes())
}

fn hub_headers() -> String {
    format!("ETag: \"tag\"\r\nX-Repo-Commit: {COMMIT}\r\n")
}

/// Promises three bytes as the hub does, and sends `body`.
fn send(request: &str, stream: &mut TcpStream, body: &str) -> io::Result<()> {
    reply(stream, "200 OK", &hub_headers(), 3)?;
    stream.write_all(if request.starts_with("GET") { body.as_bytes() } else { b"" })
}

fn good_hub(request: &str, stream: &mut TcpStream) -> io::Result<()> {
    send(request, stream, "abc")
}

struct Mock {
    hub: Hub,
    /// The lines of each request's head.
    requests: Receiver<Vec<String>>,
}

impl Mock {
    fn new(server: Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}/", listener.local_addr().unwrap());
        let (sender, requests) = mpsc::channel();
        thread::spawn(move || {
            for stream in listener.incoming() {
                let mut stream = stream.unwrap();
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                sender.send(head.clone()).unwrap();
                // The client may hang up first.
                let _ = server(&head[0], &mut stream);
            }
        });
        Self { hub: Hub { endpoint, ..Hub::from_environment() }, requests }
    }

    fn assert_fetches(&self) {
        assert_eq!(self.hub.fetch(&FILE).unwrap(), b"abc");
    }

    /// The number of requests since the last call.
    fn new_requests(&self) -> usize {
        self.requests.try_iter().count()
    }
}

fn in_cache(cache: impl AsRef<Path>) -> PathBuf {
    cache.as_ref().join("models--owner--net/snapshots").join(COMMIT).join("file")
}

fn write(path: impl AsRef<Path>, content: &str) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

#[test]
fn a_file_is_downloaded_once_into_hf_home_with_the_token() {
    isolated(&[("HF_HOME", "hf"), ("HF_TOKEN", TOKEN), ("SAMEBITS_CACHE", "")], || {
        let mut mock = Mock::new(|request, stream| match request.contains(" /blob ") {
            true => good_hub(request, stream),
            false => reply(stream, "302 Found", "Location: /blob\r\n", 0),
        });
        // Windows has a cache folder whatever the variables say.
        mock.hub.plain_folder = "plain".into();
        mock.assert_fetches();
        let requests: Vec<_> = mock.requests.try_iter().collect();
        assert_eq!(requests[0][0], format!("HEAD /owner/net/resolve/{COMMIT}/file HTTP/1.1"));
        let bearer = format!("authorization: Bearer {TOKEN}");
        assert!(requests.iter().all(|head| head.contains(&bearer)), "{requests:?}");
        assert_eq!(fs::read(in_cache("hf/hub")).unwrap(), b"abc");
        mock.assert_fetches();
        assert_eq!(mock.new_requests(), 0);
    });
}

#[test]
fn samebits_cache_replaces_the_hubs_cache() {
    isolated(&[("HF_HOME", "hf"), ("SAMEBITS_CACHE", "ours")], || {
        Mock::new(good_hub).assert_fetches();
        assert!(in_cache("ours").exists() && !Path::new("hf").exists());
    });
}

#[test]
fn a_failed_download_says_why_and_is_not_kept() {
    let cases: [(Server, &str); 6] = [
        (|request, stream| send(request, stream, "abd"), "expected ba7816bf"),
        (|request, stream| send(request, stream, "ab"), "end of file"),
        (|_, stream| reply(stream, "404 Not Found", "", 0), "not found"),
        (|_, stream| reply(stream, "401 Unauthorized", "", 0), "Authentication required"),
        (|_, stream| reply(stream, "503 Service Unavailable", "", 0), "503"),
        (|_, _| Ok(()), "connection closed"),
    ];
    isolated(&[("SAMEBITS_CACHE", "ours")], || {
        for (server, cause) in cases {
            assert_fails_with(Mock::new(server).hub.fetch(&FILE), cause);
            assert!(!in_cache("ours").is_symlink() && !in_cache("ours").exists());
            assert!(!Path::new("ours/models--owner--net/blobs/tag").exists());
            assert!(!Path::new("ours/owner").exists());
        }
    });
}

#[test]
fn a_silent_server_times_out() {
    isolated(&[("SAMEBITS_CACHE", "ours")], || {
        let mut mock = Mock::new(|_, stream| io::copy(stream, &mut io::sink()).map(drop));
        mock.hub.patience = Duration::from_millis(100);
        assert_fails_with(mock.hub.fetch(&FILE), "timeout");
    });
}

#[test]
fn a_damaged_file_in_the_cache_is_replaced() {
    isolated(&[("SAMEBITS_CACHE", "ours")], || {
        let mock = Mock::new(good_hub);
        mock.assert_fetches();
        write(in_cache("ours"), "abd");
        write("ours/owner/net/file", "ab");
        mock.assert_fetches();
        assert_eq!(fs::read(in_cache("ours")).unwrap(), b"abc");
    });
}

#[test]
fn a_cache_that_cannot_be_written_does_not_lose_the_download() {
    isolated(&[("SAMEBITS_CACHE", "ours")], || {
        write("ours", "a file where the folder would go");
        Mock::new(good_hub).assert_fetches();
    });
}

#[test]
fn a_plain_file_server_can_be_the_mirror() {
    isolated(&[("SAMEBITS_CACHE", "ours")], || {
        let mock = Mock::new(|request, stream| {
            if !request.contains(" /owner/net/resolve/main/file ") {
                return reply(stream, "404 Not Found", "", 0);
            }
            reply(stream, "200 OK", "", 3)?;
            stream.write_all(if request.starts_with("GET") { b"abc" } else { b"" })
        });
        mock.assert_fetches();
        assert_eq!(fs::read("ours/owner/net/file").unwrap(), b"abc");
    });
}

#[test]
fn offline_only_the_cache_is_used_in_either_layout() {
    isolated(&[("SAMEBITS_CACHE", "ours"), ("HF_HUB_OFFLINE", "1")], || {
        let mock = Mock::new(good_hub);
        for path in [in_cache("ours"), "ours/owner/net/file".into()] {
            assert_fails_with(mock.hub.fetch(&FILE), "HF_HUB_OFFLINE");
            write(&path, "abc");
            mock.assert_fetches();
            write(&path, "abd");
        }
        assert_eq!(mock.new_requests(), 0);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_folder_named_both_default_folders_are_read() {
    isolated(&[("HF_HUB_OFFLINE", "true"), ("HF_ENDPOINT", "http://127.0.0.1/mirror")], || {
        let hub = Hub::from_environment();
        assert_eq!(hub.endpoint, "http://127.0.0.1/mirror");
        for path in [in_cache(".cache/huggingface/hub"), ".cache/samebits/owner/net/file".into()] {
            write(&path, "abc");
            assert_eq!(hub.fetch(&FILE).unwrap(), b"abc");
            fs::remove_file(path).unwrap();
        }
    });
}
