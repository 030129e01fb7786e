J`R¢CCÜD,ß_DŠ=,D­§'DæƒD	2ZCx¬CÍ+ŒC¬¤DÐe6D•¿D£J%D<ú³DpokCø£CÜý¹C‘
DÝ•;DÞ8.D×÷7Dl¾ DQ0ÀCGªC