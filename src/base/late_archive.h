/* libarchive, loaded at its first use. */
#pragma once

#include "base/late.h"

#include <archive.h>
#include <archive_entry.h>

_Static_assert(ARCHIVE_VERSION_NUMBER / 1000000 == 3, "TV_LIBARCHIVE names version 3's file");

#define archive_entry_filetype TV_LATE(TV_LIBARCHIVE, archive_entry_filetype)
#define archive_entry_free TV_LATE(TV_LIBARCHIVE, archive_entry_free)
#define archive_entry_gid TV_LATE(TV_LIBARCHIVE, archive_entry_gid)
#define archive_entry_hardlink TV_LATE(TV_LIBARCHIVE, archive_entry_hardlink)
#define archive_entry_mode TV_LATE(TV_LIBARCHIVE, archive_entry_mode)
#define archive_entry_mtime TV_LATE(TV_LIBARCHIVE, archive_entry_mtime)
#define archive_entry_new TV_LATE(TV_LIBARCHIVE, archive_entry_new)
#define archive_entry_pathname TV_LATE(TV_LIBARCHIVE, archive_entry_pathname)
#define archive_entry_rdev TV_LATE(TV_LIBARCHIVE, archive_entry_rdev)
#define archive_entry_set_gid TV_LATE(TV_LIBARCHIVE, archive_entry_set_gid)
#define archive_entry_set_hardlink TV_LATE(TV_LIBARCHIVE, archive_entry_set_hardlink)
#define archive_entry_set_mode TV_LATE(TV_LIBARCHIVE, archive_entry_set_mode)
#define archive_entry_set_mtime TV_LATE(TV_LIBARCHIVE, archive_entry_set_mtime)
#define archive_entry_set_nlink TV_LATE(TV_LIBARCHIVE, archive_entry_set_nlink)
#define archive_entry_set_pathname TV_LATE(TV_LIBARCHIVE, archive_entry_set_pathname)
#define archive_entry_set_rdev TV_LATE(TV_LIBARCHIVE, archive_entry_set_rdev)
#define archive_entry_set_size TV_LATE(TV_LIBARCHIVE, archive_entry_set_size)
#define archive_entry_set_symlink TV_LATE(TV_LIBARCHIVE, archive_entry_set_symlink)
#define archive_entry_set_uid TV_LATE(TV_LIBARCHIVE, archive_entry_set_uid)
#define archive_entry_size TV_LATE(TV_LIBARCHIVE, archive_entry_size)
#define archive_entry_symlink TV_LATE(TV_LIBARCHIVE, archive_entry_symlink)
#define archive_entry_uid TV_LATE(TV_LIBARCHIVE, archive_entry_uid)
#define archive_entry_xattr_add_entry TV_LATE(TV_LIBARCHIVE, archive_entry_xattr_add_entry)
#define archive_entry_xattr_next TV_LATE(TV_LIBARCHIVE, archive_entry_xattr_next)
#define archive_entry_xattr_reset TV_LATE(TV_LIBARCHIVE, archive_entry_xattr_reset)
#define archive_errno TV_LATE(TV_LIBARCHIVE, archive_errno)
#define archive_error_string TV_LATE(TV_LIBARCHIVE, archive_error_string)
#define archive_filter_bytes TV_LATE(TV_LIBARCHIVE, archive_filter_bytes)
#define archive_filter_count TV_LATE(TV_LIBARCHIVE, archive_filter_count)
#define archive_free TV_LATE(TV_LIBARCHIVE, archive_free)
#define archive_read_data TV_LATE(TV_LIBARCHIVE, archive_read_data)
#define archive_read_free TV_LATE(TV_LIBARCHIVE, archive_read_free)
#define archive_read_new TV_LATE(TV_LIBARCHIVE, archive_read_new)
#define archive_read_next_header TV_LATE(TV_LIBARCHIVE, archive_read_next_header)
#define archive_read_open_fd TV_LATE(TV_LIBARCHIVE, archive_read_open_fd)
#define archive_read_support_filter_gzip TV_LATE(TV_LIBARCHIVE, archive_read_support_filter_gzip)
#define archive_read_support_filter_zstd TV_LATE(TV_LIBARCHIVE, archive_read_support_filter_zstd)
#define archive_read_support_format_empty TV_LATE(TV_LIBARCHIVE, archive_read_support_format_empty)
#define archive_read_support_format_tar TV_LATE(TV_LIBARCHIVE, archive_read_support_format_tar)
#define archive_write_close TV_LATE(TV_LIBARCHIVE, archive_write_close)
#define archive_write_data TV_LATE(TV_LIBARCHIVE, archive_write_data)
#define archive_write_free TV_LATE(TV_LIBARCHIVE, archive_write_free)
#define archive_write_header TV_LATE(TV_LIBARCHIVE, archive_write_header)
#define archive_write_new TV_LATE(TV_LIBARCHIVE, archive_write_new)
#define archive_write_open_fd TV_LATE(TV_LIBARCHIVE, archive_write_open_fd)
#define archive_write_set_bytes_in_last_block                                                      \
    TV_LATE(TV_LIBARCHIVE, archive_write_set_bytes_in_last_block)
#define archive_write_set_bytes_per_block TV_LATE(TV_LIBARCHIVE, archive_write_set_bytes_per_block)
#define archive_write_set_format_cpio_newc                                                         \
    TV_LATE(TV_LIBARCHIVE, archive_write_set_format_cpio_newc)
#define archive_write_set_format_gnutar TV_LATE(TV_LIBARCHIVE, archive_write_set_format_gnutar)
#define archive_write_set_format_pax_restricted                                                    \
    TV_LATE(TV_LIBARCHIVE, archive_write_set_format_pax_restricted)
#define archive_write_set_options TV_LATE(TV_LIBARCHIVE, archive_write_set_options)
