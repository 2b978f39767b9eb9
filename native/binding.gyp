{
  "targets": [
    {
      "target_name": "kernlock",
      "sources": [
        "addon.cc",
        "holders/exports.cc",
        "holders/open_files.cc",
        "legacy/directories.cc",
        "lock/descriptor_lock.cc",
        "lock/exports.cc",
        "lock/guard.cc",
        "lock/guard_claim.cc",
        "lock/guard_waiters.cc",
        "lock/path_lock.cc",
        "lock/path_lock_open.cc",
        "lock/path_lock_turns.cc",
        "lock/route.cc",
        "lock/waiters.cc",
        "process/child_exports.cc",
        "process/exports.cc",
        "threads/pool.cc",
        "threads/runner.cc",
        "update/exports.cc"
      ],
      "include_dirs": ["<!(node -p \"require('node-addon-api').include_dir\")"],
      "defines": [
        "NAPI_VERSION=8",
        "NAPI_DISABLE_CPP_EXCEPTIONS",
        "NODE_ADDON_API_DISABLE_DEPRECATED",
        "NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS"
      ],
      "cflags_cc": ["-fvisibility=hidden"],
      "xcode_settings": { "GCC_SYMBOLS_PRIVATE_EXTERN": "YES" },
      "conditions": [
        [
          "OS=='win'",
          {
            "sources": [
              "os/windows/files.cc",
              "os/windows/locks.cc",
              "os/windows/processes.cc",
              "os/windows/smb.cc",
              "os/windows/threads.cc",
              "os/windows/waiting.cc"
            ]
          },
          {
            "sources": [
              "legacy/closing.cc",
              "os/posix/children.cc",
              "os/posix/files.cc",
              "os/posix/locks.cc",
              "os/posix/peers.cc",
              "os/posix/processes.cc",
              "os/posix/smb_linux.cc",
              "os/posix/smb_macos.cc",
              "os/posix/threads.cc",
              "os/posix/volumes.cc"
            ]
          }
        ]
      ]
    },
    {
      "target_name": "put_where_the_loader_looks",
      "type": "none",
      "dependencies": ["kernlock"],
      "copies": [
        {
          "files": ["<(PRODUCT_DIR)/kernlock.node"],
          "destination": "<(module_root_dir)/../build/Release"
        }
      ]
    }
  ]
}
