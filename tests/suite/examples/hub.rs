//! Downloads and the cache, against a server on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::{Result, ensure};
use samebits_examples::hub::Hub;
use tempfile::TempDir;

use super::assert_fails_with;

const WHOLE: &str = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 7\r\n\r\nmodel 1";
/// In place of a reply: keep the connection open and say nothing.
const SILENCE: &str = "silence";

struct Mock {
    hub: Hub,
    requests: Receiver<String>,
    cache: TempDir,
}

impl Mock {
    /// Answers each connection with the next reply. Once they run out, it hangs up.
    fn new(replies: &'static [&'static str]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = Some(format!("http://{}/", listener.local_addr().unwrap()));
        let (sender, requests) = mpsc::channel();
        thread::spawn(move || {
            for (index, stream) in listener.incoming().enumerate() {
                let mut stream = stream.unwrap();
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                sender.send(head[0].clone()).unwrap();
                match replies.get(index) {
                    Some(&SILENCE) => drop(io::copy(&mut stream, &mut io::sink())),
                    Some(reply) => stream.write_all(reply.as_bytes()).unwrap(),
                    None => {}
                }
            }
        });
        let cache = TempDir::new().unwrap();
        let hub = Hub { endpoint, cache: cache.path().into(), patience: Duration::from_secs(30) };
        Self { hub, requests, cache }
    }

    fn fetch(&self) -> Result<String> {
        self.hub.fetch("owner/net", "file", |bytes| {
            ensure!(bytes.starts_with(b"model"), "not a model");
            Ok(String::from_utf8(bytes.to_vec())?)
        })
    }

    fn cached_file(&self) -> PathBuf {
        self.cache.path().join("owner/net/file")
    }
}

#[test]
fn a_file_is_downloaded_once_through_a_redirect() {
    let mock = Mock::new(&[
        "HTTP/1.1 302 Found\r\nConnection: close\r\nLocation: /blob\r\nContent-Length: 0\r\n\r\n",
        WHOLE,
    ]);
    assert_eq!(mock.fetch().unwrap(), "model 1");
    assert_eq!(mock.fetch().unwrap(), "model 1");
    let requests: Vec<_> = mock.requests.try_iter().collect();
    assert_eq!(requests, ["GET /owner/net/resolve/main/file HTTP/1.1", "GET /blob HTTP/1.1"]);
    assert_eq!(fs::read_dir(mock.cached_file().parent().unwrap()).unwrap().count(), 1);
}

#[test]
fn a_failed_download_says_why_and_leaves_nothing() {
    let mock = Mock::new(&[
        "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nmodel 1",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n7\r\nmodel 1\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nlog in",
        "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n",
    ]);
    for cause in ["broke off after 7", "broke off", "not a model", "404", "cannot be reached"] {
        assert_fails_with(mock.fetch(), cause);
        assert_eq!(fs::read_dir(mock.cache.path()).unwrap().count(), 0);
    }
}

#[test]
fn a_silent_server_times_out() {
    let mut mock = Mock::new(&[SILENCE]);
    mock.hub.patience = Duration::from_millis(100);
    assert_fails_with(mock.fetch(), "timeout");
}

#[test]
fn a_damaged_file_in_the_cache_is_replaced() {
    let mock = Mock::new(&[WHOLE, WHOLE]);
    mock.fetch().unwrap();
    fs::write(mock.cached_file(), "mod").unwrap();
    assert_eq!(mock.fetch().unwrap(), "model 1");
    assert_eq!(fs::read_to_string(mock.cached_file()).unwrap(), "model 1");
}

#[test]
fn a_cache_that_cannot_be_written_does_not_lose_the_download() {
    let mock = Mock::new(&[WHOLE]);
    fs::write(mock.cache.path().join("owner"), "a file where the folder would go").unwrap();
    assert_eq!(mock.fetch().unwrap(), "model 1");
}

#[test]
fn offline_only_the_cache_is_used() {
    let mut mock = Mock::new(&[WHOLE]);
    mock.fetch().unwrap();
    mock.hub.endpoint = None;
    assert_eq!(mock.fetch().unwrap(), "model 1");
    fs::remove_file(mock.cached_file()).unwrap();
    assert_fails_with(mock.fetch(), "HF_HUB_OFFLINE");
}
